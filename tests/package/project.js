// A user's project: a folder outside the checkout, with the packed tarball installed in it.
import { execFile } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { tempFolder } from '../../scripts/processes.ts';
import { root } from '../../scripts/shell.ts';

/** Resolves to what a program prints, and rejects with it if the program fails. */
export async function exec(cwd, program, ...args) {
  const running = promisify(execFile)(program, args, { cwd, maxBuffer: 1 << 26 });
  const { stdout } = await running.catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** The path of a program in a project's dependencies. */
export const bin = (project, name) => join(project, 'node_modules', '.bin', name);

let packing;

/** The path of the tarball, packed from the build that is there. */
export function tarball() {
  const pack = async (folder) => {
    const name = await exec(
      root,
      'npm',
      'pack',
      '--ignore-scripts',
      '--silent',
      '--pack-destination',
      folder,
    );
    return join(folder, name.trim());
  };
  packing ??= pack(tempFolder());
  return packing;
}

/** A copy of `folders` of the checkout, with `packages` installed. Default: the tarball alone. */
export async function createProject(folders, packages) {
  const project = tempFolder();
  writeFileSync(join(project, 'package.json'), '{"private": true, "type": "module"}');
  for (const folder of folders) cpSync(join(root, folder), project, { recursive: true });
  const quiet = ['--prefer-offline', '--no-audit', '--no-fund'];
  await exec(project, 'npm', 'install', ...quiet, ...(packages ?? [await tarball()]));
  return project;
}
