// A Stop is delivered or reported, whatever stands between the page and the relay.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { after, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { freePort, until } from '../../scripts/processes.ts';
import { collect } from '../support/loopback.js';
import { openPage, serveSite } from '../support/page.js';
import { scripted, startRelay, startUpstream, token } from '../support/relay.js';
import { startNetwork } from './network.js';

const TARGET = { provider: 'mock', model: 'small' };

const upstream = await startUpstream();
const relay = await startRelay('native', { upstream });
after(() => Promise.all([relay.stop(), upstream.close()]));

const codes = async (events) => (await collect(events)).map((event) => event.code ?? event.kind);
const closed = (call) => until(() => call.response.destroyed, 20_000);
const callTagged = (tag) => until(() => upstream.calls.find((call) => call.script.tag === tag));

describe('in Node', () => {
  test("`cancel` resolves only on the relay's word, whatever others answer first", async (t) => {
    const others = [200, 404, 405, 400, 403, 401, 401, 502].map((status) => ({ status }));
    const { startUrl } = await startNetwork(t, relay, ({ method }) => method === 'DELETE' && others.shift());
    const client = createResumableClient({ startUrl, reconnectDelayMs: 1 });
    const job = client.stream(scripted({ tag: t.name }));
    const call = await callTagged(t.name);
    await client.cancel(await job.jobId);
    assert.deepEqual(others, []);
    assert.deepEqual(await codes(job), ['cancelled']);
    await closed(call);
  });

  test('a Stop that outlasts the budget is reported, and still delivered', async (t) => {
    const reports = [];
    const { startUrl } = await startNetwork(
      t,
      relay,
      ({ method }) => method === 'DELETE' && !reports[0] && { status: 503 },
    );
    const client = createResumableClient({
      startUrl,
      startTimeoutMs: 1500,
      onCancelError: ({ code }) => reports.push(code),
    });
    const stop = new AbortController();
    const reading = codes(
      createRelayModelClient(client, TARGET).chat(scripted({ tag: t.name }), stop.signal),
    );
    const call = await callTagged(t.name);
    stop.abort();
    await closed(call);
    assert.deepEqual([await reading, reports], [['aborted'], ['unreachable']]);
  });

  test('a job whose start was never answered is stopped by its key', async (t) => {
    const { startUrl } = await startNetwork(t, relay, ({ method }) => ({ lose: method === 'POST' }));
    const model = createRelayModelClient(createResumableClient({ startUrl, startTimeoutMs: 1500 }), TARGET);
    assert.deepEqual(await codes(model.chat(scripted({ tag: t.name }))), ['unreachable']);
    await closed(await callTagged(t.name));
  });

  test('a Stop does not wait for a start whose answer hangs', async (t) => {
    const fetchImpl = async (url, init) => {
      const response = await fetch(url, init);
      return init.method === 'POST' ? until(() => init.signal.aborted).then(() => response) : response;
    };
    const client = createResumableClient({
      startUrl: relay.url,
      fetchImpl,
      idleTimeoutMs: 6000,
      startTimeoutMs: 6000,
    });
    const job = client.stream(scripted({ tag: t.name }));
    const call = await callTagged(t.name);
    assert.equal(
      await Promise.race([job.cancel(), job.jobId.catch(() => 'the start ended first')]),
      undefined,
    );
    await closed(call);
  });

  test("a cancel that the app keeps refusing is reported in the app's words", async (t) => {
    const { startUrl } = await startNetwork(t, relay, () => ({ status: 403, body: 'Bad CSRF token' }));
    const cancelling = createResumableClient({ startUrl, startTimeoutMs: 1500 }).cancel('j');
    await assert.rejects(cancelling, { code: 'unauthorized', status: 403, message: /sent again.*CSRF/ });
  });

  test('a cancel that is still being sent does not keep the process alive', async () => {
    const program = `
      import { createResumableClient } from 'inbrowser/client';
      const client = createResumableClient({ startUrl: 'http://127.0.0.1:${await freePort()}', startTimeoutMs: 200 });
      await client.cancel('j').catch((error) => console.log(error.code));`;
    const args = ['--input-type=module', '--eval', program];
    assert.equal(
      (await promisify(execFile)(process.execPath, args, { timeout: 30_000 })).stdout,
      'unreachable\n',
    );
  });
});

describe('in a page', () => {
  /** `ask(request)` there starts an answer, `stops` has its controllers, and `heard` counts the texts. */
  async function prepare(page, options) {
    await page.evaluate(async ({ authorization, ...options }) => {
      const { createRelayModelClient, createResumableClient } = await import('/pkg/dist/client.js');
      // A real token takes a moment, which a closing page does not have.
      const headers = () => new Promise((give) => setTimeout(give, 20, authorization && { authorization }));
      const client = createResumableClient({ ...options, headers });
      Object.assign(window, { client, stops: [], heard: 0 });
      window.ask = async (request) => {
        const stop = new AbortController();
        stops.push(stop);
        for await (const { text } of createRelayModelClient(client, request).chat(request, stop.signal))
          if (text) heard++;
      };
    }, options);
    return page;
  }

  async function ask(page, tag) {
    await page.evaluate((request) => void window.ask(request), scripted({ tag }));
    const call = await callTagged(tag);
    call.send('a');
    return call;
  }

  async function begin(t, fault, options) {
    const { url, startUrl, seen } = await startNetwork(t, relay, fault);
    const page = await prepare(await openPage(t, url), { startUrl, ...options });
    return { page, seen, call: await ask(page, t.name) };
  }

  test('a Stop while offline arrives once the network is back', async (t) => {
    const { page, call } = await begin(t, undefined, { reconnectDelayMs: 600_000 });
    await page.waitForFunction('heard === 1');
    await page.context().setOffline(true);
    await Promise.all([
      page.waitForEvent('requestfailed', (it) => it.method() === 'DELETE'),
      page.evaluate('stops[0].abort()'),
    ]);
    await page.context().setOffline(false);
    await closed(call);
  });

  for (const [how, leave] of Object.entries({
    closes: (page) => page.close({ runBeforeUnload: true }),
    navigates: (page) => page.goto('about:blank'),
  })) {
    test(`a Stop that has failed so far is sent once more as the page ${how}`, async (t) => {
      const faults = [{ status: 502 }];
      const fault = ({ method }) => method === 'DELETE' && faults.pop();
      const { page, call, seen } = await begin(t, fault, {
        reconnectDelayMs: 600_000,
        authorization: 'Bearer mine',
      });
      await page.waitForFunction('heard === 1');
      await Promise.all([
        page.waitForResponse((it) => it.status() === 502),
        page.evaluate('stops[0].abort()'),
      ]);
      await leave(page);
      await closed(call);
      assert.equal(seen('DELETE').at(-1).headers.authorization, 'Bearer mine');
    });

    test(`a Stop that the app makes as the page ${how} arrives`, async (t) => {
      const { page, call } = await begin(t);
      await page.waitForFunction('heard === 1');
      await page.evaluate(`addEventListener('pagehide', () => stops[0].abort())`);
      await leave(page);
      await closed(call);
    });

    test(`a Stop arrives if the page ${how} before the start is answered`, async (t) => {
      const fault = ({ method }) => ({ lose: method === 'POST' });
      const { page, call } = await begin(t, fault, { reconnectDelayMs: 100_000, startTimeoutMs: 600_000 });
      await page.evaluate('stops[0].abort()');
      await leave(page);
      await closed(call);
    });
  }

  for (const tabs of [1, 7]) {
    test(`a Stop gets through beside 7 answers in ${tabs} tabs, on HTTP/1.1 to another origin`, async (t) => {
      const { url } = await serveSite(t);
      const relay = await startRelay('native', {
        upstream: upstream,
        auth: true,
        corsOrigins: [url],
      });
      t.after(() => relay.stop());
      const options = { startUrl: relay.url, authorization: `Bearer ${token({ sub: 'ada' })}` };
      const pages = [await prepare(await openPage(t, url), options)];
      while (pages.length < tabs) {
        const page = await pages[0].context().newPage();
        await page.goto(url);
        pages.push(await prepare(page, options));
      }
      // Started from here, since a page's seventh start would itself wait for a connection.
      const [calls, outside] = [
        [],
        createResumableClient({ ...options, headers: { authorization: options.authorization } }),
      ];
      const jobIds = [];
      for (let n = 0; n < 7; n++) {
        const job = outside.stream(scripted({ tag: `${t.name} ${n}` }));
        jobIds.push(await job.jobId);
        await job.return();
        calls.push(await callTagged(`${t.name} ${n}`));
        calls[n].send('a');
        await pages[n % tabs].evaluate((jobId) => {
          window.answers ??= [];
          answers.push(
            Array.fromAsync(
              client.resume(jobId),
              (event) => ++heard && (event.text ?? event.code ?? event.kind),
            ),
          );
        }, jobIds[n]);
        if (n < 6) await pages[n % tabs].waitForFunction(`heard === ${Math.floor(n / tabs) + 1}`);
      }
      await pages.at(-1).evaluate((jobId) => client.cancel(jobId), jobIds[0]);
      await closed(calls[0]);
      for (const call of calls.slice(1)) call.finish();
      const answers = await Promise.all(pages.map((page) => page.evaluate('Promise.all(answers)')));
      assert.deepEqual(answers.flat(), [['a', 'cancelled'], ...Array(6).fill(['a', 'usage'])]);
    });
  }
});
