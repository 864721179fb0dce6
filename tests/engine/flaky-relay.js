import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';

/** Counts to 40, or, as the model `endless`, until it is cancelled. */
const counter = ({ model }) => ({
  id: model,
  supportsTools: false,
  async *chat(_, signal) {
    for (let n = 0; n < (model === 'endless' ? 5000 : 40) && !signal.aborted; n++) {
      yield { kind: 'text', text: `${n} é ` };
      await sleep(5);
    }
    yield { kind: 'usage', usage: { promptTokens: 1, outputTokens: 40 } };
  },
});

/** A request handler for a relay whose streams break after every 333 bytes. */
export function flakyRelay() {
  const relay = createRelay({
    store: createMemoryJobStore(),
    providers: { counter: { factory: counter, keyless: true } },
  });
  return async (request, response) => {
    const { method, headers, url } = request;
    const body = method === 'POST' ? await buffer(request) : undefined;
    const answer = await relay.fetch(new Request(`http://localhost${url}`, { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    let room = 333;
    for await (const bytes of answer.body ?? []) {
      response.write(bytes.subarray(0, room));
      room -= bytes.length;
      if (room <= 0) return void sleep(20).then(() => response.destroy());
    }
    response.end();
  };
}
