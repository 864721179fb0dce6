// Outages and refusals during a download, in Chromium.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createEngine, smollm2_135m } from 'inbrowser/local';
import { fetchModel } from '../../scripts/models.ts';
import { openPage } from '../support/page.js';
import { sleep } from './inside/check.js';
import { load, READY, startLoad } from './loading.js';
import { HALF, half, hangUp, startTinyHost, status, whole } from './tiny-host.js';

const waits = (steps) => [...new Set(steps.map(({ waiting }) => waiting).filter(Boolean))];

/** Bytes that come with the headers are too soon after the last report to get one of their own. */
function halfAfterAPause(response, bytes) {
  response.flushHeaders();
  setTimeout(half, 300, response, bytes);
}

/** A load that has half of its shard, on a connection that `cut()` breaks. */
async function halfWay(t, changes) {
  const host = await startTinyHost(t, { 'a.bin': [halfAfterAPause] });
  const page = await openPage(t, host.url);
  const loading = await startLoad(page, { ...host.options, ...changes });
  await loading.reports(({ loadedBytes }) => loadedBytes === HALF);
  function cut(...answers) {
    host.script['a.bin'] = answers;
    hangUp(host.requests['a.bin'][0].response);
  }
  return { host, page, loading, cut };
}

describe('a download carries on', { concurrency: 3, timeout: 200_000 }, () => {
  test('on a new connection after a silence, which it reports', async (t) => {
    const { host, loading } = await halfWay(t);
    host.script['a.bin'] = [whole];
    await loading.reports(({ waiting }) => waiting === 'network');
    assert.equal(host.requests['a.bin'].length, 1);
    assert.deepEqual(await loading.outcome, READY);
  });

  test('through an outage of three seconds, and says that it waits', async (t) => {
    const { host, loading, cut } = await halfWay(t);
    cut(hangUp);
    await sleep(3000);
    host.script['a.bin'] = [whole];
    assert.deepEqual(await loading.outcome, READY);

    const fetches = (await loading.steps()).filter(({ file }) => file === 'a.bin');
    assert.deepEqual([waits(fetches), fetches.at(-1).waiting], [['network'], undefined]);
    assert.ok(fetches.every((step, i) => step.fraction >= (fetches[i - 1]?.fraction ?? 0)));
    assert.equal(host.requests['a.bin'].at(-1).from, HALF);
    assert.ok(host.requests['a.bin'].length < 20, 'it backs off');
  });

  test('through 503, 408 and 429, after as long as the server asks', async (t) => {
    let date;
    const untilDate = (response) => {
      date = new Date(Date.now() + 3000).toUTCString();
      status(503, { 'retry-after': date })(response);
    };
    const host = await startTinyHost(t, {
      'manifest.json': [status(429, { 'retry-after': '1' }), status(408), whole],
      'a.bin': [untilDate, status(500, { 'retry-after': 'soon' }), whole],
    });
    const loading = await startLoad(await openPage(t, host.url), host.options);
    assert.deepEqual(await loading.outcome, READY);
    assert.ok(waits(await loading.steps()).includes('server'));
    const [first, second] = host.requests['manifest.json'];
    assert.ok(second.at - first.at >= 990 && host.requests['a.bin'][1].at >= Date.parse(date) - 10);
  });

  test("past a network's sign-in page, in mid-file and between files", async (t) => {
    const signIn = (code) => status(code, { 'content-type': 'text/html' });
    const { loading, cut } = await halfWay(t);
    cut(signIn(403), signIn(200), whole);
    const large = (response, bytes) => response.end(Buffer.concat([Buffer.alloc(17 << 20, ' '), bytes]));
    const host = await startTinyHost(t, { 'manifest.json': [large], 'a.bin': [signIn(200), whole] });
    assert.deepEqual(
      [await loading.outcome, await load(await openPage(t, host.url), host.options)],
      [READY, READY],
    );
  });

  test('but not for longer than its limit, when each request is slow to fail', async (t) => {
    const host = await startTinyHost(t, { 'a.bin': [(response) => setTimeout(status(504), 4000, response)] });
    const { code } = await load(await openPage(t, host.url), { ...host.options, downloadRetryMs: 3000 });
    assert.deepEqual([code, host.requests['a.bin'].length], ['download_failed', 1]);
  });

  test("and lets go of the model's lock if the importer never comes", async (t) => {
    const host = await startTinyHost(t);
    const page = await openPage(t, host.url);
    await page.route('**/weights_bg.wasm', () => {});
    assert.equal((await load(page, host.options, 'createEngine')).code, 'wasm_unavailable');
    await page.unrouteAll();
    assert.deepEqual(await load(page, host.options, 'createEngine'), READY);
  });

  test('after any time offline', async (t) => {
    const { host, page, loading, cut } = await halfWay(t, { downloadRetryMs: 1000 });
    await page.context().setOffline(true);
    cut(whole);
    await loading.reports(({ waiting }) => waiting === 'offline');
    await sleep(3000);
    await page.context().setOffline(false);
    assert.deepEqual(await loading.outcome, READY);
    assert.equal(host.requests['a.bin'].at(-1).from, HALF);
  });

  test("past a network's sign-in page, at the start of a file too", async (t) => {
    const signIn = (response) => response.writeHead(200, { 'content-type': 'text/html' }).end('<html>');
    function lost(response) {
      response.flushHeaders();
      response.socket.end();
    }
    const host = await startTinyHost(t, { 'a.bin': [lost, signIn, signIn, whole] });
    assert.deepEqual(await load(await openPage(t, host.url), host.options), READY);
  });

  test('in Node too', async (t) => {
    const host = await startTinyHost(t, { 'a.bin': [hangUp, status(502), whole] });
    const steps = [];
    const engine = createEngine({
      ...host.options,
      cache: false,
      onLoadProgress: (step) => steps.push(step),
    });
    t.after(() => engine.dispose());
    await engine.ensureReady();
    assert.deepEqual(waits(steps), ['network', 'server']);
  });
});

describe('a download ends', { concurrency: 3, timeout: 200_000 }, () => {
  test('when an outage outlasts `downloadRetryMs`, with no word of CORS', async (t) => {
    const { page, loading, cut } = await halfWay(t, { downloadRetryMs: 1000 });
    cut(hangUp);
    const { code, message } = await loading.outcome;
    assert.deepEqual([code, /CORS/.test(message)], ['download_failed', false], message);
    assert.equal(await page.evaluate(() => window.engine.error.retryable), true);
  });

  test('when it is disposed during a wait', async (t) => {
    const host = await startTinyHost(t, { 'a.bin': [status(429, { 'retry-after': '300' })] });
    const page = await openPage(t, host.url);
    const loading = await startLoad(page, host.options, 'createEngine');
    await loading.reports(({ waiting }) => waiting === 'server');
    await page.evaluate(() => window.engine.dispose());
    assert.equal((await loading.outcome).code, 'disposed');
    host.script['a.bin'] = [whole];
    assert.deepEqual(await load(page, host.options), READY);
  });

  test('quickly, with no byte yet and no network', async (t) => {
    const host = await startTinyHost(t, { 'manifest.json': [hangUp] });
    const page = await openPage(t, host.url);
    const loading = await startLoad(page, { ...host.options, downloadRetryMs: Infinity });
    assert.match((await loading.outcome).message, /Check the connection and the server's CORS/);

    // A service worker would keep the package's own files within reach.
    await page
      .context()
      .route('**/pkg/**', (route) => route.fetch().then((response) => route.fulfill({ response })));
    await page.context().setOffline(true);
    assert.match((await load(page, host.options, 'createEngine')).message, /the device is offline/);
  });
});

test('`inspectModel` tries again too, but does not wait long', async (t) => {
  const host = await startTinyHost(t, { 'manifest.json': [status(503), whole, status(503)] });
  const page = await openPage(t, host.url);
  const inspect = () =>
    page.evaluate(
      async (options) => (await import('/pkg/dist/local.js')).inspectModel(options),
      host.options,
    );
  assert.equal((await inspect()).cached, false);
  await assert.rejects(inspect(), /answered 503/);
  assert.ok(host.requests['manifest.json'].length <= 6);
});

test('no request carries a Referer, to the hub or to where it redirects', async (t) => {
  const [host, site] = [await startTinyHost(t), await startTinyHost(t)];
  const page = await openPage(t, site.url);
  const referers = [];
  await page.context().route('https://huggingface.co/**', async (route) => {
    referers.push(route.request().headers().referer || undefined);
    const location = `${host.url}/host/${route.request().url().split('/').at(-1)}`;
    await route.fulfill({ status: 302, headers: { location, 'access-control-allow-origin': '*' } });
  });
  for (const kind of ['createWorkerEngine', 'createEngine'])
    assert.deepEqual(
      await load(page, { ...host.options, weightsBaseUrl: undefined, cache: false }, kind),
      READY,
    );
  referers.push(...Object.values(host.requests).flatMap((all) => all.map(({ headers }) => headers.referer)));
  assert.deepEqual(referers, Array(8).fill(undefined));
});

test("the hub's refusal says which it is, and is not asked for again", async (t) => {
  const [host, site] = [await startTinyHost(t), await startTinyHost(t)];
  const page = await openPage(t, site.url);
  const gated = 'Access to model tiny is restricted. Please log in.';
  for (const [code, headers, cause] of [
    [401, { 'x-error-code': 'GatedRepo', 'x-error-message': gated }, /is gated .*tiny is restricted/],
    [403, { 'x-error-code': 'GatedRepo' }, /is gated/],
    [401, { 'x-error-message': 'Invalid username or password.' }, /does not exist, or is private/],
    [404, { 'x-error-code': 'RevisionNotFound' }, /no such revision/],
    [404, { 'x-error-code': 'EntryNotFound' }, /manifest\.json: it was not found/],
    [403, {}, /access is denied .*403/],
  ]) {
    host.script['manifest.json'] = [status(code, headers)];
    const outcome = await load(page, host.options);
    assert.match(outcome.message, cause);
    assert.deepEqual([outcome.code, /CORS/.test(outcome.message)], ['download_failed', false]);
    assert.equal(host.requests['manifest.json'].splice(0).length, 1);
  }
});

test('a 403 passes for a file that is optional, and is named for one that is needed', async (t) => {
  await fetchModel(smollm2_135m.model);
  const { url } = await startTinyHost(t);
  const page = await openPage(t, url);
  const forbidding = (file) =>
    load(page, {
      ...smollm2_135m,
      files: undefined,
      cache: false,
      weightsBaseUrl: `/models/status=403&file=${file}`,
    });
  assert.deepEqual(await forbidding('generation_config.json'), READY);
  assert.match((await forbidding('model.safetensors')).message, /model\.safetensors: access is denied/);
});
