// The server side of the apps in apps/, and the check that each of them has to pass.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import express from 'express';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { createEngineModelClient, createWorkerEngine, smollm2_135m } from 'inbrowser/local';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { listen } from '../../scripts/serve.ts';
import { openPage } from '../support/page.js';

await fetchModel(smollm2_135m.model);
const engine = createWorkerEngine({ ...smollm2_135m, weightsBaseUrl: modelsDir, cache: false, threads: 1 });
after(() => engine.dispose());
const relay = createRelay({
  store: createMemoryJobStore(),
  providers: { server: { factory: () => createEngineModelClient(engine), keyless: true } },
});

/** Serves `folders` (path → folder), the model and a relay to any origin, until `t` ends. */
export async function serveApp(t, folders = {}, headers = {}) {
  const { start, stream } = createExpressHandlers(relay, { cors: true });
  const app = express()
    .all('/api/inference/job', start)
    .all('/api/inference/job/:id/stream', stream)
    .use('/models', express.static(modelsDir));
  for (const [path, folder] of Object.entries(folders)) app.use(path, express.static(folder));
  const { origin, close } = await listen(app, {
    headers: { 'access-control-allow-origin': '*', ...headers },
  });
  t.after(close);
  return origin;
}

/** Opens an app, and resolves to its report, the URLs that it fetched and its console errors. */
export async function visit(t, url, backend) {
  const page = await openPage(t, 'about:blank');
  const [urls, errors] = [[], []];
  page.context().on('request', (request) => urls.push(request.url()));
  await page.addInitScript(() => {
    addEventListener('securitypolicyviolation', (event) =>
      console.error(`CSP violation: ${event.effectiveDirective}`),
    );
  });
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  await page.goto(`${url}#${backend}`);
  const text = await page.locator('output:not(:empty)').textContent({ timeout: 120_000 });
  return { ...JSON.parse(text), urls, errors };
}

/** Both `inbrowser/local` and `inbrowser/client` gave the model's answer. */
export function assertAnswers({ local, relayed }) {
  assert.match(local, /^The capital of France is Paris/);
  assert.match(relayed, /^The capital of France is Paris/);
}
