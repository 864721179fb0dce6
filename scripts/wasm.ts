import { createHash } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join, relative, resolve } from 'node:path';
import { transformSync } from 'esbuild';
import type { WasmModule } from './modules.ts';
import { output, root, run, targetDir } from './shell.ts';

/** Where Cargo puts what it builds for wasm. */
export const wasmTargetDir: string = join(targetDir, 'wasm32-unknown-unknown', 'wasm');

/** The environment in which Cargo builds `module`. */
export function cargoEnv({ env, rustflags = [] }: WasmModule): NodeJS.ProcessEnv {
  // Panic messages carry source paths, which must not name the builder's home folder.
  const flags = [...rustflags, `--remap-path-prefix=${homedir()}=~`];
  return { ...env, CARGO_ENCODED_RUSTFLAGS: flags.join('\x1f') };
}

/**
 * A hash of all that a module is made from. Cargo cannot say whether one is current: the builds of
 * one crate share an output file, so it would link each of them again every time.
 */
function digest(module: WasmModule, sources: readonly string[]): string {
  const manifests = sources.map((source) => source.replace(/[\\/]src[\\/].*/, '/Cargo.toml'));
  const files = new Set(['Cargo.toml', 'Cargo.lock', 'scripts/wasm.ts', ...manifests, ...sources]);
  const hash = createHash('sha256').update(JSON.stringify([module, output('rustc', ['--version'])]));
  for (const file of files)
    hash.update(existsSync(resolve(root, file)) ? readFileSync(resolve(root, file)) : 'gone');
  return hash.digest('hex');
}

/** The checkout's files that Cargo has just compiled into a module. */
function sourcesOf({ path }: WasmModule): string[] {
  const rule = readFileSync(
    join(wasmTargetDir, `inbrowser_${basename(path).replaceAll('-', '_')}.d`),
    'utf8',
  );
  const [, ...files] = rule.trim().split(/(?<!\\) /);
  return files
    .map((file) => relative(root, file.replaceAll('\\ ', ' ')))
    .filter((file) => !file.startsWith('..'));
}

/** Builds a module with wasm-pack into `outDir`, unless what is there is already current. */
export function buildWasm(module: WasmModule, outDir = join(root, 'pkg', 'wasm')): void {
  const { name, path, cargoArgs = [], optimise = ['-Oz'] } = module;
  const stamp = join(outDir, `${name}.stamp`);
  const [built, ...builtFrom] = existsSync(stamp) ? readFileSync(stamp, 'utf8').split('\n') : [];
  if (built === digest(module, builtFrom)) return;
  rmSync(stamp, { force: true });

  const offline = ['--mode', 'no-install', '--no-opt', '--no-pack'];
  const layout = ['--target', 'web', '--profile', 'wasm', '--out-dir', outDir, '--out-name', name];
  run(
    'wasm-pack',
    ['--log-level', 'error', 'build', path, ...offline, ...layout, '--', ...cargoArgs],
    cargoEnv(module),
  );
  // wasm-pack's ignore file would keep the output out of `npm pack`.
  rmSync(join(outDir, '.gitignore'), { force: true });
  const wasm = join(outDir, `${name}_bg.wasm`);
  run('wasm-opt', [...optimise, wasm, '-o', wasm]);
  // The glue's own declarations name DOM types and `Symbol.dispose`, which a user's `lib` may lack.
  const types = join(outDir, `${name}.d.ts`);
  writeFileSync(types, `// @ts-nocheck\n${readFileSync(types, 'utf8')}`);
  if (module.factory) writeFactory(outDir, name);
  const sources = sourcesOf(module);
  writeFileSync(stamp, [digest(module, sources), ...sources].join('\n'));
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
