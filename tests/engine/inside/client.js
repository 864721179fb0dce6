// The resumable client, for browsers that have no driver. It talks to flaky-relay.js.
import { equal, ok, read, user } from './check.js';

async function start(model) {
  const { createResumableClient } = await import('/pkg/dist/client.js');
  const reconnects = [];
  const client = createResumableClient({
    startUrl: '/api/inference/job',
    reconnectDelayMs: 5,
    onReconnect: (info) => reconnects.push(info),
  });
  return { client, reconnects, job: client.stream({ provider: 'counter', model, messages: user('Count.') }) };
}

export const cases = {
  async 'an answer survives broken connections, and can be read again'() {
    const { client, reconnects, job } = await start('forty');
    const expected = Array.from({ length: 40 }, (_, n) => `${n} é `);
    equal((await read(job)).pieces, expected);
    ok(reconnects.length >= 4, reconnects);
    equal((await read(client.resume(await job.jobId, { from: 30 }))).pieces, expected.slice(30));
  },

  async 'a cancel reaches the reader'() {
    const { client, job } = await start('endless');
    await client.cancel(await job.jobId);
    equal((await read(job)).end.code, 'cancelled');
  },
};
