import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { devCache } from './shell.ts';

/** The full path of the first of `names` that is installed, on PATH or in the development cache. */
export function findProgram(...names: readonly string[]): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', join(devCache, 'conda', 'bin')];
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}
