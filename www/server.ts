// The demo's server: the page, the models' files and a relay, on loopback.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express from 'express';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { createEngineModelClient, createWorkerEngine, type Engine } from 'inbrowser/local';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { buildPage } from './build.ts';
import { mirrorModels } from './mirror.ts';
import { MODELS, RELAY_MODEL, RELAY_PROVIDER } from './page/models.ts';

const HEADERS = {
  // These two give the engine its threads.
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-embedder-policy': 'require-corp',
  'content-security-policy': "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'",
};

let engine: Engine | undefined;
function serverEngine(): Engine {
  // Through the mirror, so that the page and the relay share one download.
  engine ??= createWorkerEngine({ ...RELAY_MODEL.preset, weightsBaseUrl: `${origin}/models`, cache: false });
  return engine;
}

const { start, stream, cancel } = createExpressHandlers(
  createRelay({
    store: createMemoryJobStore(),
    providers: {
      [RELAY_PROVIDER]: { factory: () => createEngineModelClient(serverEngine()), keyless: true },
    },
    allowedHosts: [],
  }),
);

const server = express()
  .use((_request, response, next) => {
    response.set(HEADERS);
    next();
  })
  .all('/api/inference/job', start)
  .all('/api/inference/job/:id/stream', stream)
  .all('/api/inference/job/:id', cancel)
  .use('/models', mirrorModels(MODELS.map(({ preset }) => preset)))
  .use(express.static(await buildPage()))
  .listen(Number(process.env.PORT ?? 3000), '127.0.0.1');

await once(server, 'listening').catch((error: Error) => {
  console.error(`${error.message}. Set PORT to a free port.`);
  process.exit(1);
});
const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
console.log(`The demo is at ${origin}`);

// A signal alone would skip the exit handlers, which remove temporary files.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit());
