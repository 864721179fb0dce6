// A folder in which `inbrowser` is installed, as in a user's project.
import { cpSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../scripts/processes.ts';
import { root } from '../../scripts/shell.ts';

/** The package is copied, since bundlers treat a linked one as source. The other modules are linked. */
export function appFolder() {
  const folder = tempFolder();
  const modules = join(folder, 'node_modules');
  mkdirSync(modules);
  for (const name of readdirSync(join(root, 'node_modules')).filter((name) => !name.startsWith('.'))) {
    symlinkSync(join(root, 'node_modules', name), join(modules, name));
  }
  for (const path of ['package.json', 'pkg/dist', 'pkg/wasm']) {
    cpSync(join(root, path), join(modules, 'inbrowser', path), { recursive: true });
  }
  return folder;
}
