import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { devCache } from './shell.ts';

/** The full path of the first of `names` that is installed, on PATH or in the development cache. */
export function findProgram(...names: readonly string[]): string | undefined {
  const cached = ['conda', 'conda-ollama'].map((prefix) => join(devCache, prefix, 'bin'));
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', ...cached];
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}
