// The demo's server: the page, the models' files and a relay, on loopback.
import express from 'express';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { createEngineModelClient, createWorkerEngine, type Engine } from 'inbrowser/local';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { ISOLATED, listen } from '../scripts/serve.ts';
import { buildPage } from './build.ts';
import { mirrorModels } from './mirror.ts';
import { MODELS, RELAY_MODEL, RELAY_PROVIDER } from './page/models.ts';

const HEADERS = {
  ...ISOLATED,
  'content-security-policy': "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'",
};

let engine: Engine | undefined;
function serverEngine(): Engine {
  if (engine) return engine;
  console.log(`Loading ${RELAY_MODEL.name} for the relay. The first time, that is a download.`);
  // Through the mirror, so that the page and the relay share one download.
  engine = createWorkerEngine({ ...RELAY_MODEL.preset, weightsBaseUrl: `${origin}/models`, cache: false });
  return engine;
}

const { start, stream, cancel } = createExpressHandlers(
  createRelay({
    store: createMemoryJobStore(),
    providers: {
      [RELAY_PROVIDER]: { factory: () => createEngineModelClient(serverEngine()), keyless: true },
    },
    allowedHosts: [],
    // The first job is silent for as long as its model downloads.
    limits: { upstreamSilenceMs: 3_600_000 },
  }),
);

const app = express()
  .all('/api/inference/job', start)
  .all('/api/inference/job/:id/stream', stream)
  .all('/api/inference/job/:id', cancel)
  .use('/models', mirrorModels(MODELS.map(({ preset }) => preset)))
  .use(express.static(await buildPage()));

const port = Number(process.env.PORT ?? 3000);
const { origin } = await listen(app, { headers: HEADERS, port }).catch((error: Error) => {
  console.error(`${error.message}. Set PORT to a free port.`);
  process.exit(1);
});
console.log(`The demo is at ${origin}`);

// A signal alone would skip the exit handlers, which remove temporary files.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit());
