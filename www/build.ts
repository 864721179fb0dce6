import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as esbuild from 'esbuild';
import * as vite from 'vite';
import { tempFolder } from '../scripts/processes.ts';
import { root } from '../scripts/shell.ts';

/** Builds the page and its service worker, and returns their folder. */
export async function buildPage(): Promise<string> {
  const [page, outDir] = [join(root, 'www', 'page'), tempFolder()];
  await vite.build({
    root: page,
    logLevel: 'warn',
    // The Content-Security-Policy allows no data: URL.
    build: { outDir, emptyOutDir: true, assetsInlineLimit: 0 },
  });
  const files = ['/', ...readdirSync(join(outDir, 'assets')).map((name) => `/assets/${name}`)];
  await esbuild.build({
    entryPoints: [join(page, 'service-worker.ts')],
    outdir: outDir,
    format: 'iife',
    define: { FILES: JSON.stringify(files) },
  });
  return outDir;
}
