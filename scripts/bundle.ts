import { copyFileSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { basename, join } from 'node:path';
import { type BuildOptions, build } from 'esbuild';
import { root } from './shell.ts';

type Export = string | { types: string; default: string };

/** Output name → source file, for each entry of `exports` in package.json. */
function entryPoints(): Record<string, string> {
  const manifest: { exports: Record<string, Export> } = JSON.parse(
    readFileSync(join(root, 'package.json'), 'utf8'),
  );
  return Object.fromEntries(
    Object.values(manifest.exports)
      .filter((entry) => typeof entry !== 'string')
      .map((entry) => [
        basename(entry.default, '.js'),
        entry.types.replace('/types/', '/src/').replace('.d.ts', '.ts'),
      ]),
  );
}

/**
 * The files that are fetched at run time, by `new URL('inbrowser/…', import.meta.url)`. The folder has
 * the package's name so that this is both a relative URL and one of `exports`: Vite 7's dev server
 * moves a dependency's code away from its files, and then finds them only by the package's name.
 */
const ASSETS = 'pkg/dist/inbrowser';

/** Bundles the TypeScript face into the flat folder pkg/dist, once for the web and once for Node. */
export async function bundle(): Promise<void> {
  const shared: BuildOptions = {
    absWorkingDir: root,
    entryPoints: entryPoints(),
    outdir: 'pkg/dist',
    bundle: true,
    packages: 'external',
    format: 'esm',
    target: 'es2022',
  };
  await build({ ...shared, platform: 'browser' });
  await build({ ...shared, platform: 'node', entryNames: '[name].node' });

  // One file with no imports, so that bundlers need only copy it.
  const worker: BuildOptions = {
    ...shared,
    entryPoints: { worker: 'worker/engine.ts' },
    outdir: ASSETS,
    minify: true,
  };
  await build({ ...worker, platform: 'browser' });
  await build({ ...worker, platform: 'node', outExtension: { '.js': '.mjs' } });
  await build({ ...shared, platform: 'node', entryPoints: { cli: 'pkg/src/cli.ts' } });
  copyWasm();
}

/** Each file is replaced whole, so that a running demo or test never reads half of one. */
function copyWasm(): void {
  const built = join(root, 'pkg', 'wasm');
  for (const name of readdirSync(built).filter((name) => name.endsWith('.wasm'))) {
    const copy = join(built, `${name}.${process.pid}`);
    copyFileSync(join(built, name), copy);
    renameSync(copy, join(root, ASSETS, name));
  }
}
