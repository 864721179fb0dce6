import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/shell.ts';

/** The first code block of a page under docs/. */
export function firstExample(page) {
  return readFileSync(join(root, 'docs', page), 'utf8').match(/```\w+\n(.*?)```/s)[1];
}
