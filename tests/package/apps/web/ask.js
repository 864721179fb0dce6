import { createResumableClient } from 'inbrowser/client';
import { createWorkerEngine, smollm2_135m } from 'inbrowser/local';

const messages = [{ role: 'user', text: 'What is the capital of France?' }];

async function textOf(events) {
  let text = '';
  for await (const event of events) {
    text += event.kind === 'error' ? `${event.code}: ${event.message}` : (event.text ?? '');
  }
  return text;
}

/** Asks on this device and through a relay, and reports as JSON. `origins` is `<models>[,<relay>]`. */
export async function ask(origins, options, create = createWorkerEngine) {
  const [models, relay = models] = origins.split(',');
  const engine = create({
    ...smollm2_135m,
    weightsBaseUrl: `${models}/models`,
    cache: false,
    threads: 2,
    ...options,
  });
  let threads;
  engine.on('load', (progress) => {
    if (progress.phase === 'init') threads = progress.threads;
  });
  const client = createResumableClient({ startUrl: `${relay}/api/inference/job` });
  const [local, relayed] = await Promise.all([
    textOf(engine.generate(messages, { maxNewTokens: 8 })),
    textOf(client.stream({ provider: 'server', model: 'small', messages, maxOutputTokens: 8 })),
  ]);
  return JSON.stringify({ local, relayed, threads });
}
