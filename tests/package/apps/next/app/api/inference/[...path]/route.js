import { createEngineModelClient, createWorkerEngine, smollm2_135m } from 'inbrowser/local';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';

const factory = () =>
  createEngineModelClient(
    createWorkerEngine({ ...smollm2_135m, weightsBaseUrl: process.env.MODELS, cache: false }),
  );
const relay = createRelay({
  store: createMemoryJobStore(),
  providers: { server: { factory, keyless: true } },
});

const handle = (request) => relay.fetch(request);

export { handle as GET, handle as POST };
