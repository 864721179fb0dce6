// Builds the package. With arguments, only the wasm modules of those names are rebuilt.
import { bundle } from './bundle.ts';
import { modules } from './modules.ts';
import { run } from './shell.ts';
import { installToolchain } from './toolchain.ts';
import { buildWasm } from './wasm.ts';

const only = process.argv.slice(2);
installToolchain();
for (const module of modules) {
  if (only.length === 0 || only.includes(module.name)) buildWasm(module);
}
await bundle();
run('tsc', ['--project', 'pkg']);
