// Downloads that go wrong, in Chromium.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { smollm2_135m } from 'inbrowser/local';
import { launchChromium } from '../../scripts/browser.ts';
import { fetchModel } from '../../scripts/models.ts';
import { until } from './inside/check.js';
import { startSite } from './site.js';

const SIZE = smollm2_135m.files['model.safetensors'].size;
await fetchModel(smollm2_135m.model);
const [site, elsewhere] = [await startSite(), await startSite()];
const browser = await launchChromium(['--host-resolver-rules=MAP lan.test 127.0.0.1']);
after(async () => {
  await browser.close();
  site.close();
  elsewhere.close();
});

/** A fresh profile for test `t`. */
async function profile(t) {
  const context = await browser.newContext();
  t.after(() => context.close());
  site.log.length = 0;
  return context;
}

async function tab(context, url = site.url) {
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

/** Answers in `page` from a server with `faults`. Gives the last event, the text and the progress. */
function answer(page, faults = {}, changes = {}) {
  const base = `/models/${new URLSearchParams(faults).toString() || '-'}`;
  return page.evaluate(
    async ([weightsBaseUrl, changes]) => {
      const { createWorkerEngine, smollm2_135m } = await import('/pkg/dist/local.js');
      const { read, user } = await import('/tests/engine/inside/check.js');
      window.steps = [];
      const engine = createWorkerEngine({
        ...smollm2_135m,
        weightsBaseUrl,
        // These faults last, so a wait would only put off the end. outage.test.js has those that pass.
        downloadRetryMs: 0,
        ...changes,
        onLoadProgress: (step) => window.steps.push(step),
      });
      const { text, end } = await read(
        engine.generate(user('What is the capital of France?'), { maxNewTokens: 9 }),
      );
      await engine.dispose();
      return { text, end, fetches: window.steps.filter(({ file }) => file === 'model.safetensors') };
    },
    [base, changes],
  );
}

async function assertAnswers(...args) {
  const result = await answer(...args);
  assert.match(result.text, /Paris/, result.end.message);
  return result;
}

/** Every file and folder in the origin's storage. */
const stored = (page) =>
  page.evaluate(async () => {
    const root = await (await navigator.storage.getDirectory()).getDirectoryHandle('inbrowser', {
      create: true,
    });
    return Array.fromAsync(root.keys());
  });

const weightRequests = () => site.log.filter(({ file }) => file === 'model.safetensors');
const reached = (page, share) =>
  until(
    () => page.evaluate((bytes) => window.steps?.at(-1)?.loadedBytes > bytes, SIZE * share - 30e6),
    'the download gets there',
  );

for (const share of [0.01, 0.5, 0.99]) {
  test(`after a connection cut at ${share * 100}%, the next load fetches only the rest`, async (t) => {
    const page = await tab(await profile(t));
    assert.equal((await answer(page, { cut: share })).end.code, 'download_failed');
    site.log.length = 0;
    await assertAnswers(page);
    assert.equal(site.log.length, 1);
    assert.ok(site.log[0].from > Math.max(SIZE * share - 4e6, 0), `from ${site.log[0].from}`);
  });

  test(`after a tab closed at ${share * 100}%, a waiting tab fetches only the rest`, async (t) => {
    const context = await profile(t);
    const [first, second] = [await tab(context), await tab(context)];
    answer(first, { stall: share }).catch(() => {});
    await until(() => weightRequests()[0]?.sent >= Math.floor(SIZE * share), 'the first tab has its share');
    const waiting = assertAnswers(second);
    await reached(second, share);
    await second.waitForTimeout(1000);
    assert.equal(weightRequests().length, 1);

    await first.close();
    await waiting;
    assert.equal(weightRequests().length, 2);
    assert.ok(
      weightRequests()[1].from > Math.max(SIZE * share - 10e6, SIZE * share * 0.5),
      `from ${weightRequests()[1].from}`,
    );
  });
}

test('a bad file is named, never cached, and the next load heals', async (t) => {
  const page = await tab(await profile(t));
  for (const [faults, cause] of [
    [{ body: '<!doctype html><title>Sign in</title>' }, /model\.safetensors: .*HTML page/],
    [{ body: '<html>', file: 'config.json' }, /config\.json: .*HTML page/],
    [{ body: 'version https://git-lfs.github.com/spec/v1' }, /Git LFS pointer/],
    [{ short: 1000 }, /cut short/],
    [{ flip: 200e6 }, /model\.safetensors: its SHA-256/],
    [{ flip: 1_000_003, file: 'tokenizer.json' }, /tokenizer\.json: /],
  ]) {
    const { end } = await answer(page, faults);
    assert.equal(end.code, 'bad_model');
    assert.match(end.message, cause);
    assert.deepEqual(await stored(page), []);
  }
  await assertAnswers(page);
});

test('a file that changed since the first half is fetched whole', async (t) => {
  const page = await tab(await profile(t));
  const unpinned = { files: undefined };
  // With no hash to go by, the cache is keyed by URL, so both loads must use one.
  const faults = { cut: 0.3, etag: 'old', flip: 1e6 };
  await page.context().route('**/models/-/**/model.safetensors', (route) => {
    const url = route
      .request()
      .url()
      .replace('/-/', `/${new URLSearchParams(faults)}/`);
    return route.continue({ url });
  });
  assert.equal((await answer(page, {}, unpinned)).end.code, 'download_failed');
  await page.context().unrouteAll();
  site.log.length = 0;
  await assertAnswers(page, {}, unpinned);
  assert.deepEqual(
    weightRequests().map(({ from }) => from > 0),
    [true, false],
  );
});

test("a network's sign-in page, or a wrong template, costs nothing that is already here", async (t) => {
  const page = await tab(await profile(t));
  assert.equal((await answer(page, {}, { chatTemplate: '{% if' })).end.code, 'bad_request');
  assert.deepEqual(weightRequests(), []);

  await answer(page, { cut: 0.3 });
  assert.match((await answer(page, { body: '<html>Sign in' })).end.message, /HTML page/);
  await answer(page, {}, { chatTemplate: '{% if' });
  await assertAnswers(page);
  assert.ok(weightRequests().at(-1).from > SIZE * 0.28);
});

test('a server that ignores Range still completes the model', async (t) => {
  const page = await tab(await profile(t));
  await answer(page, { cut: 0.3 });
  await assertAnswers(page, { ignoreRange: '' });
  assert.equal(weightRequests().at(-1).sent, SIZE);
});

test('with too small a quota it answers, and leaves nothing', async (t) => {
  const context = await profile(t);
  const page = await tab(context);
  await (await context.newCDPSession(page)).send('Storage.overrideQuotaForOrigin', {
    origin: site.url,
    quotaSize: 30e6,
  });
  await assertAnswers(page);
  assert.deepEqual(await stored(page), []);
});

test('on plain http, which has no storage API, it answers', async (t) => {
  const page = await tab(await profile(t), site.url.replace('127.0.0.1', 'lan.test'));
  assert.equal(await page.evaluate(() => navigator.storage), undefined);
  await assertAnswers(page);
  assert.deepEqual(
    await page.evaluate(async () => (await import('/pkg/dist/local.js')).listCachedModels()),
    [],
  );
});

test('a cached model loads with no request, in a new tab', async (t) => {
  const context = await profile(t);
  await assertAnswers(await tab(context));
  site.log.length = 0;
  await assertAnswers(await tab(context), { status: 500, file: 'config.json' });
  assert.deepEqual(site.log, []);
});

test('with no length, compressed or redirected, it loads with sane progress', async (t) => {
  const page = await tab(await profile(t));
  for (const faults of [{ chunked: '' }, { gzip: '' }, { redirect: `${elsewhere.url}/models/-` }]) {
    const { fetches } = await assertAnswers(page, faults, { cache: false, files: undefined });
    assert.ok(
      fetches.every(
        (step, i) => step.loadedBytes <= step.totalBytes && step.fraction >= (fetches[i - 1]?.fraction ?? 0),
      ),
    );
    assert.ok(fetches.slice(2).every(({ totalBytes }) => totalBytes === SIZE));
    assert.equal(fetches.at(-1).fraction, 1);
  }
  assert.equal(elsewhere.log.length, 1);
});

test('a model that cannot run is refused before its download', async (t) => {
  const page = await tab(await profile(t));
  const shape = {
    num_hidden_layers: 32,
    hidden_size: 4096,
    intermediate_size: 14336,
    vocab_size: 128256,
    num_attention_heads: 32,
  };
  const rest = { max_position_embeddings: 8192, rms_norm_eps: 1e-5 };
  for (const [model_type, code, cause] of [
    ['mamba', 'unsupported', /`mamba`/],
    ['llama', 'out_of_memory', /need \d+ MB/],
  ]) {
    const body = JSON.stringify({ model_type, ...shape, ...rest });
    const { end } = await answer(page, { file: 'config.json', body }, { files: undefined });
    assert.equal(end.code, code);
    assert.match(end.message, cause);
  }
  assert.deepEqual(site.log, []);
});
