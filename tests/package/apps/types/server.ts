import { createExpressHandlers } from 'inbrowser/adapters/express';
import { createEngine, createEngineModelClient, smollm2_135m } from 'inbrowser/local';
import { anthropicModelClient } from 'inbrowser/providers/anthropic';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';

const store = createMemoryJobStore();
const local = () => createEngineModelClient(createEngine(smollm2_135m));
export const handlers = createExpressHandlers(
  createRelay({
    store,
    providers: { anthropic: anthropicModelClient, local: { factory: local, keyless: true } },
    authorize: (request) => request.headers.get('x-user'),
  }),
);

// @ts-expect-error
createRelay({ store, providers: { local }, limits: { noSuchLimit: 1 } });
