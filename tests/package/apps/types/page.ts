import { type ModelClient, type ModelEvent, withFallback } from 'inbrowser';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { createEngineModelClient, createWorkerEngine, smollm2_360m } from 'inbrowser/local';

const engine = createWorkerEngine({
  ...smollm2_360m,
  onLoadProgress: (progress) => progress.phase === 'fetch' && progress.fraction.toFixed(2),
});
const client = createResumableClient({ startUrl: '/api/inference/job' });
const model: ModelClient = withFallback(
  createEngineModelClient(engine),
  createRelayModelClient(client, { provider: 'mine', model: 'small' }),
);
export const events: AsyncIterable<ModelEvent> = model.chat(
  { messages: [{ role: 'user', text: 'Hello' }] },
  AbortSignal.timeout(1000),
);

// A type that had decayed to `any` would accept these.
// @ts-expect-error
engine.generate([{ role: 'robot', text: 'Hello' }]);
// @ts-expect-error
client.stream({ provider: 'mine', model: 'small', messages: 'Hello' });
