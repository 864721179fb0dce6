// `npm run bench:browsers`: the engine alone, in Chromium, Firefox and WebKit. It prints a table.
import { once } from 'node:events';
import { join } from 'node:path';
import { build } from 'esbuild';
import express from 'express';
import { smollm2_360m } from 'inbrowser/local';
import { launchChromium } from '../../scripts/browser.ts';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { type OtherBrowser, otherBrowsers } from '../../scripts/other-browsers.ts';
import { findProgram } from '../../scripts/programs.ts';
import { ISOLATED, listen } from '../../scripts/serve.ts';
import { root } from '../../scripts/shell.ts';

const chromium: OtherBrowser = {
  name: 'Chromium',
  needs: [],
  async open(url) {
    const browser = await launchChromium();
    await (await browser.newPage()).goto(url);
    return () => browser.close();
  },
};

await fetchModel(smollm2_360m.model);
const { outputFiles } = await build({
  entryPoints: [join(root, 'bench/browsers/page.ts')],
  alias: { 'inbrowser/local': '/pkg/dist/local.js' },
  external: ['/pkg/*'],
  bundle: true,
  format: 'esm',
  write: false,
});

const app = express()
  .get('/', (_, response) => response.send(`<script type="module">${outputFiles[0]?.text}</script>`))
  .post('/rows', express.json(), (request, response) => response.end(() => app.emit('rows', request.body)))
  .use('/pkg', express.static(join(root, 'pkg')))
  .use('/models', express.static(modelsDir));
const site = await listen(app, { headers: ISOLATED });

console.log(
  '| Browser | Kernels | `dtype` | Threads | Load, s | Decode | Prefill of 512 |\n|---|---|---|---|---|---|---|',
);
for (const { name, needs, open } of [chromium, ...otherBrowsers]) {
  if (!needs.every((program) => findProgram(program))) {
    console.error(`${name} is not installed`);
    continue;
  }
  const reported = once(app, 'rows', { signal: AbortSignal.timeout(600_000) });
  const close = await open(site.origin);
  const [rows] = (await reported.finally(close)) as [string[][]];
  for (const row of rows) console.log(`| ${[name, ...row].join(' | ')} |`);
}
site.close();
