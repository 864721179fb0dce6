// The cross-origin isolated site that the benchmark's pages come from.
import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import express from 'express';
import { ISOLATED, type Listening, listen } from '../../scripts/serve.ts';
import { root } from '../../scripts/shell.ts';
import { buildStock } from './prepare.ts';

const SCRIPTS = [
  ...['stopwatch', 'inbrowser'].map((name) => `bench/engine/page/${name}.ts`),
  ...['wllama', 'transformers'].map((name) => `bench/peers/${name}.ts`),
];
const STOCK_SCRIPTS = ['stock', 'llama', 'probe'].map((name) => `bench/peers/${name}.ts`);

// The engine asks about relaxed SIMD once it has a message, which is after this has run.
const PLAIN_WORKER = `import '/pkg/dist/inbrowser/worker.js'; WebAssembly.validate = () => false;`;

/** Writes the site's code into `folder`. The package is copied, so that a rebuild cannot disturb a run. */
export async function buildSite(folder: string, baseline?: string): Promise<void> {
  for (const path of ['pkg/dist', 'pkg/wasm', 'tests/support/oracle.js']) {
    cpSync(join(root, path), join(folder, path), { recursive: true });
  }
  if (baseline) cpSync(join(baseline, 'pkg/dist'), join(folder, 'baseline/dist'), { recursive: true });
  writeFileSync(join(folder, 'plain-worker.js'), PLAIN_WORKER);
  writeFileSync(
    join(folder, 'index.html'),
    '<!doctype html><script type="module" src="/bench/stopwatch.js"></script>',
  );
  await bundle(SCRIPTS, folder);
}

/** Adds stock candle and the memory probe to the site in `folder`. Their first build takes minutes. */
export async function addStock(folder: string): Promise<void> {
  if (existsSync(join(folder, 'stock'))) return;
  cpSync(buildStock(), join(folder, 'stock'), { recursive: true });
  await bundle(STOCK_SCRIPTS, folder);
}

async function bundle(entryPoints: string[], folder: string): Promise<void> {
  await build({
    absWorkingDir: root,
    entryPoints,
    entryNames: '[name]',
    outdir: join(folder, 'bench'),
    bundle: true,
    minify: true,
    format: 'esm',
    logLevel: 'error',
  });
}

/** A running server. Each has an origin of its own, and so starts with empty browser caches. */
export interface Site extends Listening {
  /** The files of code that were fetched, by URL path. */
  code: Map<string, string>;
  /** The URL paths of the weights that were fetched. */
  weights: string[];
}

/** Serves the code in `folder`, and `data`: files and folders by URL path. */
export async function serveSite(folder: string, data: ReadonlyMap<string, string>): Promise<Site> {
  const [code, weights] = [new Map<string, string>(), [] as string[]];
  const app = express();
  const codeIn = (path: string): express.Handler =>
    express.static(path, {
      maxAge: '1d',
      setHeaders: ({ req }: express.Response, file) => code.set(req.originalUrl, file),
    });
  app.use(codeIn(folder)).use('/peers', codeIn(join(root, 'bench/peers/node_modules')));
  app.use(({ method, path }, response) => {
    const [prefix, source] = [...data].find(([prefix]) => path.startsWith(prefix)) ?? [];
    if (!prefix || !source) return void response.sendStatus(404);
    if (method === 'GET') weights.push(path);
    const options = { dotfiles: 'allow', headers: { 'cache-control': 'no-store' } } as const;
    response.sendFile(join(source, path.slice(prefix.length)), options, (error) => {
      if (error && !response.headersSent) response.sendStatus(404);
    });
  });

  return { ...(await listen(app, { headers: ISOLATED })), code, weights };
}
