// Builds the package. With arguments, only the wasm modules of those names are rebuilt.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { bundle } from './bundle.ts';
import { modules } from './modules.ts';
import { root, run } from './shell.ts';
import { installToolchain } from './toolchain.ts';
import { buildWasm } from './wasm.ts';

const only = process.argv.slice(2);
installToolchain();
for (const module of modules) {
  if (only.length === 0 || only.includes(module.name)) buildWasm(module);
}
await bundle();
// Otherwise the types of a file that has gone would still be packed.
rmSync(join(root, 'pkg', 'types'), { recursive: true, force: true });
run('tsc', ['--project', 'pkg']);
