import { createHash } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { transformSync } from 'esbuild';
import type { WasmModule } from './modules.ts';
import { root, run, targetDir } from './shell.ts';

const TARGET = 'wasm32-unknown-unknown';

/** Builds a module with wasm-pack into `outDir`, unless what is there is already current. */
export function buildWasm(module: WasmModule, outDir = join(root, 'pkg', 'wasm')): void {
  const { name, path, rustflags = [], cargoArgs = [], optimise = '-Oz' } = module;
  // Panic messages carry source paths, which must not name the builder's home folder.
  const flags = [...rustflags, `--remap-path-prefix=${homedir()}=~`];
  const env = { ...module.env, CARGO_ENCODED_RUSTFLAGS: flags.join('\x1f') };
  const crate = `inbrowser-${basename(path)}`;
  const manifest = ['--manifest-path', join(path, 'Cargo.toml')];
  run('cargo', ['build', '--lib', ...manifest, '--target', TARGET, '--profile', 'wasm', ...cargoArgs], env);

  const linked = readFileSync(join(targetDir, TARGET, 'wasm', `${crate.replaceAll('-', '_')}.wasm`));
  const digest = createHash('sha256').update(linked).update(optimise).digest('hex');
  const stamp = join(outDir, `${name}.stamp`);
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;

  const offline = ['--mode', 'no-install', '--no-opt', '--no-pack'];
  const layout = ['--target', 'web', '--profile', 'wasm', '--out-dir', outDir, '--out-name', name];
  run('wasm-pack', ['--quiet', 'build', path, ...offline, ...layout, '--', ...cargoArgs], env);
  // wasm-pack's ignore file would keep the output out of `npm pack`.
  rmSync(join(outDir, '.gitignore'), { force: true });
  const wasm = join(outDir, `${name}_bg.wasm`);
  run('wasm-opt', [optimise, wasm, '-o', wasm]);
  // The glue's own declarations name DOM types and `Symbol.dispose`, which a user's `lib` may lack.
  const types = join(outDir, `${name}.d.ts`);
  writeFileSync(types, `// @ts-nocheck\n${readFileSync(types, 'utf8')}`);
  if (module.factory) writeFactory(outDir, name);
  writeFileSync(stamp, digest);
}

/** wasm-pack's glue holds one instance for good. Inside a function, each call gets its own. */
function writeFactory(outDir: string, name: string): void {
  const glue = readFileSync(join(outDir, `${name}.js`), 'utf8');
  const { code } = transformSync(glue, { format: 'iife', globalName: 'glue' });
  writeFileSync(join(outDir, `${name}.factory.js`), `export default function () {\n${code}return glue;\n}\n`);
  writeFileSync(
    join(outDir, `${name}.factory.d.ts`),
    `export default function (): typeof import('./${name}.js');\n`,
  );
}
