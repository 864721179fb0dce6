// What only a browser does: reloads, tabs, going offline, and EventSource.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { until } from '../../scripts/processes.ts';
import { firstExample } from '../support/docs.js';
import { openPage, plainHttp, serveSite } from '../support/page.js';
import { byHand, piece, scripted, startRelay, token } from '../support/relay.js';
import { answerOf, RELAYS, startNetwork, text, USAGE, useRelay } from './network.js';

/** A page that resumes its saved job, or starts one on `begin()`. */
const APP = `<script type="module">
  import { createResumableClient } from '/pkg/dist/client.js';
  Object.assign(window, { events: [], reconnects: [] });
  const onReconnect = (info) => reconnects.push(info);
  const client = createResumableClient({ startUrl: '/api/inference/job', maxAttempts: 2, reconnectDelayMs: 5, onReconnect });
  const read = async (job) => { for await (const event of job) events.push(event); };
  window.begin = async (request) => {
    const job = client.stream(request);
    read(job);
    localStorage.jobId = await job.jobId;
  };
  window.cancel = () => client.cancel(localStorage.jobId);
  if (localStorage.jobId) read(client.resume(localStorage.jobId));
</script>`;

const WAKINGS = {
  visibilitychange: `document.dispatchEvent(new Event('visibilitychange'))`,
  online: `dispatchEvent(new Event('online'))`,
  pageshow: `dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))`,
};

async function eventsOf(page, count) {
  await page.waitForFunction((count) => window.events?.length >= count, count);
  return page.evaluate('events');
}

for (const kind of RELAYS) {
  describe(`the ${kind} relay`, () => {
    const running = useRelay(kind);

    /** The app, after the first event of a job that the test answers by hand. */
    async function begin(t) {
      const network = await startNetwork(t, running.relay, undefined, { '/': APP });
      const [page, calling] = [await openPage(t, network.url), running.upstream.nextCall()];
      await page.evaluate((request) => window.begin(request), byHand);
      const call = await calling;
      call.send(piece(0));
      await eventsOf(page, 1);
      return { ...network, page, call };
    }

    test('a reload at every event, and after the end, gives the same answer from one call', async (t) => {
      const { page, call } = await begin(t);
      const calls = running.upstream.calls.length;
      for (let sent = 1; sent < 5; sent++) {
        await page.reload();
        call.send(piece(sent));
        assert.deepEqual(await eventsOf(page, sent + 1), answerOf(sent + 1).slice(0, -1));
      }
      call.finish();
      await eventsOf(page, 6);
      await page.reload();
      assert.deepEqual([await eventsOf(page, 6), running.upstream.calls.length], [answerOf(5), calls]);
    });

    test('the documented example carries on after a reload, on plain http', async (t) => {
      const imports = JSON.stringify({ imports: { 'inbrowser/client': '/pkg/dist/client.js' } });
      // The mock upstream reads the prompt as its script, and `{}` leaves the answer to the test.
      const example = firstExample('client.md').replace('Tell me a story', '{}');
      const html = `<script type="importmap">${imports}</script><script type="module">${example}</script>`;
      const { url } = await startNetwork(t, running.relay, undefined, { '/': html });
      const calls = running.upstream.calls.length;
      const [call, page] = await Promise.all([running.upstream.nextCall(), openPage(t, plainHttp(url))]);
      assert.equal(await page.evaluate('isSecureContext'), false);
      call.send('Once');
      await page.getByText('Once').waitFor();
      await page.reload();
      call.send(' more');
      call.finish();
      await page.getByText('Once more', { exact: true }).waitFor();
      assert.equal(running.upstream.calls.length, calls + 1);
    });

    test('a signed-in page on another origin starts, reads and cancels', async (t) => {
      const { url } = await serveSite(t);
      const relay = await startRelay(kind, { upstream: running.upstream, auth: true, corsOrigins: [url] });
      t.after(() => relay.stop());
      const options = { startUrl: relay.url, headers: { authorization: `Bearer ${token({ sub: 'ada' })}` } };
      const events = await (await openPage(t, url)).evaluate(
        async ([options, request]) => {
          const client = (await import('/pkg/dist/client.js')).createResumableClient(options);
          const job = client.stream(request);
          await client.cancel(await job.jobId);
          return Array.fromAsync(job, (event) => event.code);
        },
        [options, byHand],
      );
      assert.deepEqual(events, ['cancelled']);
    });

    test('a second tab reads along, and its cancel reaches both', async (t) => {
      const { page, call, url } = await begin(t);
      const other = await page.context().newPage();
      await other.goto(url);
      await eventsOf(other, 1);
      await other.evaluate('cancel()');
      await call.closed;
      for (const tab of [page, other]) assert.equal((await eventsOf(tab, 2))[1].code, 'cancelled');
    });

    for (const [name, wake] of Object.entries({
      ...WAKINGS,
      'all three at once': Object.values(WAKINGS).join(';'),
    })) {
      test(`${name} replaces a half-dead connection, once`, async (t) => {
        const { page, call, freeze, seen } = await begin(t);
        freeze();
        call.send(piece(1));
        call.finish();
        await page.evaluate(wake);
        assert.deepEqual(await eventsOf(page, 3), answerOf(2));
        assert.deepEqual(await page.evaluate('reconnects'), [
          { attempt: 1, received: 1, reason: 'lifecycle' },
        ]);
        assert.equal(seen('GET').length, 2);
      });
    }

    test('the listeners are removed at the end', async (t) => {
      const { page, call } = await begin(t);
      const session = await page.context().newCDPSession(page);
      const expression = '[window, document].flatMap((it) => Object.keys(getEventListeners(it)))';
      const listeners = async () => {
        const options = { expression, includeCommandLineAPI: true, returnByValue: true };
        return (await session.send('Runtime.evaluate', options)).result.value.filter(
          (name) => name in WAKINGS,
        );
      };
      assert.equal((await listeners()).length, 3);
      call.finish();
      await eventsOf(page, 2);
      assert.deepEqual(await listeners(), []);
    });

    test('a cut never aborts the start request', async (t) => {
      const wake = ({ method }) =>
        method === 'POST' && { hold: page.evaluate(Object.values(WAKINGS).join(';')) };
      const { url, seen } = await startNetwork(t, running.relay, wake, { '/': APP });
      const page = await openPage(t, url);
      await page.evaluate((request) => window.begin(request), scripted({ count: 1 }));
      assert.deepEqual([await eventsOf(page, 2), seen('POST').length], [answerOf(1), 1]);
    });

    test('time offline uses up no attempts, and a start fails at once', async (t) => {
      const { page, call, freeze } = await begin(t);
      freeze();
      await page.context().setOffline(true);
      await page.evaluate(WAKINGS.visibilitychange);
      await page.waitForFunction('reconnects.length > 6');
      call.finish();
      await page.context().setOffline(false);
      assert.deepEqual(await eventsOf(page, 2), [text(piece(0)), USAGE]);

      let posts = 0;
      page.on('request', () => posts++);
      await page.context().setOffline(true);
      const code = await page.evaluate(
        (request) => window.begin(request).catch((error) => error.code),
        byHand,
      );
      assert.deepEqual([code, await until(() => posts)], ['unreachable', 1]);
    });

    test('a plain EventSource resumes with no repeat, and stops by itself', async (t) => {
      const { page, call } = await begin(t);
      const [jobId, cuts] = [await page.evaluate('localStorage.jobId'), [{ cutAfter: 90 }]];
      call.send(piece(1));
      call.finish();
      const network = await startNetwork(t, running.relay, () => cuts.pop());
      await page.goto(network.url);
      const data = await page.evaluate((url) => {
        const [source, data] = [new EventSource(url), []];
        source.onmessage = (message) => data.push(message.data);
        return new Promise((done) => {
          source.onerror = () => source.readyState === EventSource.CLOSED && done(data);
        });
      }, `${network.startUrl}/${jobId}/stream`);
      assert.deepEqual(data, [...answerOf(2).map((event) => JSON.stringify(event)), '[DONE]']);
      assert.equal(network.seen('GET').at(-1).headers['last-event-id'], '2');
    });
  });
}
