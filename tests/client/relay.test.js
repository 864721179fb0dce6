// The client against both real relays, where the place that it runs in makes no difference.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { describe, test } from 'node:test';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { until } from '../../scripts/processes.ts';
import { collect } from '../support/loopback.js';
import { byHand, scripted, token } from '../support/relay.js';
import { answerOf, RELAYS, startNetwork, text, USAGE, useRelay } from './network.js';

const codes = async (events) => (await collect(events)).map((event) => event.code ?? event.kind);
const TARGET = { provider: 'mock', model: 'small' };

for (const kind of RELAYS) {
  describe(`the ${kind} relay`, () => {
    const running = useRelay(kind);
    const clientOf = (options) => createResumableClient({ startUrl: running.relay.url, ...options });

    test('resumes from any offset of a finished job, the very end included', async () => {
      const job = clientOf().stream(scripted({ count: 3 }));
      assert.deepEqual(await collect(job), answerOf(3));
      const jobId = await job.jobId;
      for (let from = 0; from <= 4; from++) {
        assert.deepEqual(await collect(clientOf().resume(jobId, { from })), answerOf(3).slice(from));
      }
      assert.deepEqual(await codes(clientOf().resume(jobId, { from: 5 })), ['log_lost']);
    });

    test('a start that is repeated with its key finds the same job', async () => {
      const request = { ...scripted({ count: 2 }), idempotencyKey: randomUUID() };
      const before = running.upstream.calls.length;
      const jobId = await clientOf().stream(request).jobId;
      const again = clientOf().stream(request);
      assert.deepEqual(await collect(again), answerOf(2));
      assert.deepEqual([await again.jobId, running.upstream.calls.length], [jobId, before + 1]);
    });

    test("a proxy's or a body parser's 413 is `too_large`", async (t) => {
      const { startUrl } = await startNetwork(t, running.relay, () => ({ status: 413 }));
      assert.deepEqual(await codes(clientOf({ startUrl }).stream(byHand)), ['too_large']);
    });

    test("the relay's refusals arrive in its own words, as an event and as a rejection", async () => {
      const job = clientOf().stream({ ...byHand, provider: 'absent' });
      const [event] = await collect(job);
      assert.match(event.message, /mock/);
      await assert.rejects(job.jobId, { code: 'bad_request', message: event.message });
      const gone = clientOf().resume('../x?y');
      assert.deepEqual([await codes(gone), gone.over], [['not_found'], true]);
      await assert.rejects(clientOf().cancel('absent'), { code: 'not_found' });
    });

    test('as a ModelClient it answers, and cancels nothing that ended well', async (t) => {
      const { startUrl, seen } = await startNetwork(t, running.relay);
      const model = createRelayModelClient(clientOf({ startUrl }), TARGET);
      for (const _ of [1, 2])
        assert.deepEqual(await collect(model.chat(scripted({ count: 2 }))), answerOf(2));
      assert.deepEqual(await codes(model.chat(byHand, AbortSignal.abort())), ['aborted']);
      assert.deepEqual([seen('POST').length, seen('DELETE').length], [2, 0]);
    });

    test('as a ModelClient, a break or an abort closes the upstream, with no further read', async () => {
      for (const leave of [(events) => events.return(), (_, controller) => controller.abort()]) {
        const [controller, calling] = [new AbortController(), running.upstream.nextCall()];
        const events = createRelayModelClient(clientOf(), TARGET).chat(byHand, controller.signal);
        calling.then((call) => call.send('a'));
        assert.deepEqual((await events.next()).value, text('a'));
        leave(events, controller);
        await (await calling).closed;
        assert.deepEqual(await codes(events), controller.signal.aborted ? ['aborted'] : []);
      }
    });

    test('as a ModelClient, an abort while the start is in flight still cancels the job', async (t) => {
      const controller = new AbortController();
      let ending;
      const { startUrl, seen } = await startNetwork(t, running.relay, ({ method }) => {
        controller.abort();
        return method === 'POST' ? { hold: ending } : {};
      });
      ending = codes(createRelayModelClient(clientOf({ startUrl }), TARGET).chat(byHand, controller.signal));
      assert.deepEqual(await ending, ['aborted']);
      await until(() => seen('DELETE')[0]);
      const idempotencyKey = seen('POST')[0].headers['idempotency-key'];
      assert.deepEqual(await codes(clientOf().stream({ ...byHand, idempotencyKey })), ['cancelled']);
    });

    test('after the relay is killed and restarted, the stream ends with a reason', async () => {
      const calling = running.upstream.nextCall();
      const job = clientOf({ reconnectDelayMs: 20 }).stream(byHand);
      (await calling).send('a');
      assert.deepEqual((await job.next()).value, text('a'));
      await running.relay.restart();
      // The memory store goes with its process.
      assert.deepEqual(await codes(job), [kind === 'native' ? 'producer_lost' : 'not_found']);
    });
  });

  describe(`the ${kind} relay, with sign-in`, () => {
    const running = useRelay(kind, { auth: true });
    const bearer = (claims) => ({ authorization: `Bearer ${token(claims)}` });

    test('an expired token is replaced in mid-stream, and the offset holds', async (t) => {
      const { startUrl, seen, freeze } = await startNetwork(t, running.relay);
      const claims = [{}, {}, { exp: 1 }];
      const headers = async () => bearer({ sub: 'ada', ...claims.shift() });
      let cut;
      const installLifecycle = (abort) => {
        cut = abort;
      };
      const calling = running.upstream.nextCall();
      const job = createResumableClient({ startUrl, headers, installLifecycle }).stream(byHand);
      const call = await calling;
      call.send('a');
      assert.deepEqual((await job.next()).value, text('a'));
      freeze();
      cut();
      call.send('b');
      call.finish();
      assert.deepEqual(await collect(job), [text('b'), USAGE]);
      assert.deepEqual(
        seen('GET').map(({ url }) => url.split('=')[1]),
        ['0', '1', '1'],
      );

      const readAs = async (headers) =>
        codes(createResumableClient({ startUrl, headers }).resume(await job.jobId));
      assert.deepEqual(await readAs(bearer({ sub: 'bob' })), ['not_found']);
      assert.deepEqual(await readAs(bearer({ sub: 'ada', exp: 1 })), ['unauthorized']);
      assert.equal(seen('GET').length, 6);
    });
  });
}
