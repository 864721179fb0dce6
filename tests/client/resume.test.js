// The client against both real relays, in Node, in a page and in a worker.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { until } from '../../scripts/processes.ts';
import { byHand, scripted } from '../support/relay.js';
import { answerOf, RELAYS, runtimes, startNetwork, text, USAGE, useRelay } from './network.js';

async function readOne({ createResumableClient }, { request, ...options }) {
  const [events, reasons] = [[], []];
  const onReconnect = ({ reason }) => reasons.push(reason);
  const client = createResumableClient({ reconnectDelayMs: 1, onReconnect, ...options });
  for await (const event of client.stream(request)) events.push(event);
  return { events, reasons };
}

for (const kind of RELAYS) {
  describe(`the ${kind} relay`, () => {
    const running = useRelay(kind);
    const callsOf = (tag) => running.upstream.calls.filter((call) => call.script.tag === tag).length;

    for (const [place, open] of Object.entries(runtimes)) {
      async function setUp(t, fault) {
        const network = await startNetwork(t, running.relay, fault);
        return { ...network, run: await open(t, network) };
      }

      test(`${place}: a cut after any byte gives the same events, once each`, async (t) => {
        const cutOf = ({ url }) => ({ cutAfter: Number(url.match(/cut=(\d+)/)?.[1] ?? Infinity) });
        const { run, startUrl } = await setUp(t, cutOf);
        const { length, readings } = await run(
          async ({ createResumableClient }, { startUrl, request }) => {
            const jobId = await createResumableClient({ startUrl }).stream(request).jobId;
            const { byteLength } = await (await fetch(`${startUrl}/${jobId}/stream`)).arrayBuffer();
            async function readWithCut(cut) {
              const [cuts, events] = [[`&cut=${cut}`], []];
              const streamUrl = (id, from) => `${startUrl}/${id}/stream?from=${from}${cuts.pop() ?? ''}`;
              const client = createResumableClient({ startUrl, streamUrl, reconnectDelayMs: 0 });
              for await (const event of client.resume(jobId)) events.push(event);
              return events;
            }
            const readings = [];
            for (let cut = 0; cut <= byteLength; cut++) readings.push(await readWithCut(cut));
            return { length: byteLength, readings };
          },
          { startUrl, request: scripted({ count: 2 }) },
        );
        assert.ok(length > 200);
        assert.deepEqual(readings, Array(length + 1).fill(answerOf(2)));
      });

      test(`${place}: lost start responses and a deploy cost one upstream call`, async (t) => {
        const faults = {
          POST: [{ lose: true }, { status: 503 }, { lose: true }],
          GET: [{ status: 502 }, { cutAfter: 100 }, { status: 503 }],
        };
        const { run, startUrl, seen } = await setUp(t, ({ method }) => faults[method].shift());
        const tag = `deploy in ${place}`;
        const { events, reasons } = await run(readOne, {
          startUrl,
          request: scripted({ count: 9, gapMs: 5, tag }),
        });
        assert.deepEqual(events, answerOf(9));
        assert.deepEqual(reasons, ['connect_failed', 'read_error', 'connect_failed']);
        assert.equal(new Set(seen('POST').map(({ headers }) => headers['idempotency-key'])).size, 1);
        assert.equal(callsOf(tag), 1);
      });

      test(`${place}: a connection that goes silent is replaced`, async (t) => {
        const { run, startUrl, seen, freeze } = await setUp(t);
        const calling = running.upstream.nextCall();
        const reading = run(readOne, { startUrl, request: byHand, idleTimeoutMs: 500 });
        const call = await calling;
        call.send('a');
        await until(() => seen('GET').length > 0);
        freeze();
        call.send('b');
        call.finish();
        const { events, reasons } = await reading;
        assert.deepEqual([events, reasons[0]], [[text('a'), text('b'), USAGE], 'idle']);
        await until(() => seen('GET')[0].closed);
      });

      test(`${place}: leaving the loop stops nothing, and cancel stops the job for every reader`, async (t) => {
        const { run, startUrl } = await setUp(t);
        const calling = running.upstream.nextCall();
        calling.then((call) => call.send('a'));
        const jobId = await run(
          async ({ createResumableClient }, { startUrl, request }) => {
            const job = createResumableClient({ startUrl }).stream(request);
            for await (const _ of job) break;
            return job.jobId;
          },
          { startUrl, request: byHand },
        );
        (await calling).send('b');
        const events = await run(
          async ({ createResumableClient }, { startUrl, jobId }) => {
            const events = [];
            for await (const event of createResumableClient({ startUrl }).resume(jobId, { from: 1 })) {
              events.push(event.text ?? event.code);
              await createResumableClient({ startUrl }).cancel(jobId);
            }
            return events;
          },
          { startUrl, jobId },
        );
        assert.deepEqual(events, ['b', 'cancelled']);
        await (await calling).closed;
      });
    }
  });
}
