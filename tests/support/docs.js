import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/shell.ts';

/** The first code block of a page under docs/, or its first in `language`. */
export function firstExample(page, language = '\\w+') {
  return readFileSync(join(root, 'docs', page), 'utf8').match(
    new RegExp(`\`{3}${language}\n(.*?)\`{3}`, 's'),
  )[1];
}
