// What the engine has read, with real models in Chromium: shared, evicted, saved and restored.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { smollm2_135m, smollm2_360m } from 'inbrowser/local';
import { openPage } from '../support/page.js';
import { equip } from './page-with-engine.js';
import { startSite } from './site.js';

const site = await startSite();
after(site.close);

const pageFor = async (t, preset) => equip(await openPage(t, site.url), preset);

/** Chats of three openings, some sampled and some constrained. Together they overflow 448 tokens. */
const REQUESTS = ['Ada', 'Bo', 'Cy'].flatMap((name, n) =>
  [
    ['Repeat this: the red fox ran past the red barn.', {}],
    ['Tell a story.', { temperature: 0.9, seed: n }],
    ['What is your name?', { responseFormat: { jsonSchema: { type: 'string', minLength: 20 } } }],
  ].map(([text, opts]) => ({ name, tokens: 50 + 40 * n, text, opts: { maxNewTokens: 14, ...opts } })),
);

/** In the page: starts requests at seeded moments and priorities, and aborts some. */
async function mix({ requests, threads, seed }) {
  const random = (count) => {
    seed = (seed * 48271) % 2147483647;
    return seed % count;
  };
  const engine = start({ threads, contextWindow: 448, persistContext: true });
  const answers = [];
  for (let n = 0; n < 12; n++) {
    const index = random(requests.length);
    const { name, tokens, text, opts } = requests[index];
    const priority = ['background', 'normal', 'normal', 'interactive'][random(4)];
    const [abortAt, goOnAt] = [random(40), random(8) - 3];
    const [stop, { promise, resolve }] = [new AbortController(), Promise.withResolvers()];
    let events = 0;
    const turn = engine.generate(behind(name, tokens, text), { ...opts, priority, signal: stop.signal });
    const answer = read(turn, () => {
      if (++events === goOnAt) resolve();
      if (events === abortAt) stop.abort();
    });
    answers.push(answer.then(({ text, end }) => ({ index, text, end })));
    if (goOnAt > 0) await Promise.race([promise, answer]);
  }
  return Promise.all(answers);
}

test('an answer is the same alone, batched, pre-empted, shared and restored, on 1 thread and on 2', async (t) => {
  const page = await pageFor(t, smollm2_360m);
  const alone = await page.evaluate(async (requests) => {
    const [engine, texts] = [start(), []];
    for (const { name, tokens, text, opts } of requests) {
      await engine.forgetContext();
      const answer = await read(engine.generate(behind(name, tokens, text), opts));
      equal(answer.end.cachedTokens, 0);
      texts.push(answer.text);
    }
    return texts;
  }, REQUESTS);
  assert.ok(new Set(alone).size >= 7, String(alone));

  const seen = { aborted: 0, cached: 0, restored: 0 };
  for (const [seed, threads] of [1, 2, 1, 2].entries()) {
    await page.reload();
    await equip(page, smollm2_360m);
    const answers = await page.evaluate(mix, { requests: REQUESTS, threads, seed: 1234 + 777 * seed });
    for (const { index, text, end } of answers) {
      const aborted = end.code === 'aborted';
      assert.equal(text, aborted ? alone[index].slice(0, text.length) : alone[index], end.message);
      seen.aborted += aborted;
      seen.cached += end.cachedTokens > 50;
    }
    seen.restored += answers[0].end.cachedTokens > 50;
  }
  assert.ok(seen.aborted > 3 && seen.cached > 20 && seen.restored > 0, JSON.stringify(seen));
});

test("three long prefixes outlast many short answers, within one window's memory", async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const { cached, bytes, most } = await page.evaluate(async () => {
    const { workerUrl, ask } = flawed();
    const [engine, names] = [start({ workerUrl }), ['Ada', 'Bo', 'Cy']];
    for (const name of names) await engine.prefill([rules(name, 1500)]);
    // Each takes a page of its own, and the window has 128.
    const short = (_, n) => read(engine.generate(user(`${n}?`), { maxNewTokens: 1 }));
    await Promise.all(Array.from({ length: 200 }, short));
    const answers = names.map((name) => read(engine.generate(behind(name, 1500), { maxNewTokens: 1 })));
    return {
      cached: (await Promise.all(answers)).map(({ end }) => end.cachedTokens),
      bytes: (await ask('report')).bytes,
      most: (await local.inspectModel(options)).memoryBytes,
    };
  });
  assert.ok(
    cached.every((tokens) => tokens > 1500),
    String(cached),
  );
  assert.ok(bytes < most, `${bytes} of ${most}`);
});

test('when the device has too little memory for a window, answers wait', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const ends = await page.evaluate(async () => {
    // A load from the cache takes larger pieces than a download.
    await start().ensureReady();
    const { workerUrl, ask } = flawed();
    const roomy = start({ workerUrl });
    await read(roomy.generate(user('Hi'), { maxNewTokens: 1 }));
    const megabytes = Math.ceil((await ask('report')).modelBytes / 2 ** 20) + 10;
    const engine = start({ workerUrl: flawed(`memory=${megabytes}`).workerUrl });
    const answer = (name, tokens) => read(engine.generate(behind(name, tokens), { maxNewTokens: 2 }));
    const answers = [...'ABCDEFGHIJKLMNOP'].map((name) => answer(name, 200));
    const all = [...(await Promise.all(answers)), await answer('Long', 8000), await answer('Short', 10)];
    return [...all.map(({ end }) => end.code ?? end.kind), engine.state];
  });
  assert.deepEqual(ends, [...Array(16).fill('usage'), 'out_of_memory', 'usage', 'ready']);
});

test('after a reload a prefix is not read again, and damage costs only a reread', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  async function visit(act) {
    await page.reload();
    return (await equip(page, smollm2_135m)).evaluate(act);
  }
  const answer = async () => {
    const engine = start({ persistContext: true });
    const { text, end } = await read(engine.generate(behind('Ada', 600), { maxNewTokens: 8 }));
    return { text, read: end.promptTokens - end.cachedTokens };
  };
  const { text } = await visit(() => read(start().generate(behind('Ada', 600), { maxNewTokens: 8 })));
  await visit(() => start({ persistContext: true }).prefill([rules('Ada', 600)]));
  const warm = await visit(answer);
  assert.ok(warm.text === text && warm.read < 12, JSON.stringify(warm));

  await visit(async () => {
    const root = await (await navigator.storage.getDirectory()).getDirectoryHandle('inbrowser');
    const folder = (await Array.fromAsync(root.values())).find(({ name }) => name.startsWith('context-'));
    for (const file of await Array.fromAsync(folder.values())) {
      if (file.name === 'index.bin') continue;
      const bytes = await (await file.getFile()).bytes();
      bytes[1000] ^= 1;
      await new Blob([bytes]).stream().pipeTo(await file.createWritable());
    }
  });
  const damaged = await visit(answer);
  assert.ok(damaged.text === text && damaged.read > 600, JSON.stringify(damaged));
  assert.deepEqual(await visit(answer), { text, read: 1 });
});

test('when the storage is full, answers go on, and the context shrinks to what fits', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const saving = { persistContext: true, cache: false };
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Storage.overrideQuotaForOrigin', { origin: site.url, quotaSize: 5e6 });
  const [kinds, cached] = await page.evaluate(async (saving) => {
    const ask = async (engine) => (await read(engine.generate(behind('Ada', 500), { maxNewTokens: 1 }))).end;
    const [engine, kinds] = [start(saving), []];
    for (let n = 0; n < 6; n++) kinds.push((await ask(engine)).kind);
    await engine.dispose();
    return [kinds, (await ask(start(saving))).cachedTokens];
  }, saving);
  assert.deepEqual(kinds, Array(6).fill('usage'));
  assert.ok(cached >= 64 && cached < 300, String(cached));
});

test('a ready engine needs no network for its first schema, nor after its grammar has trapped', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const prefetched = page.context().waitForEvent('requestfinished', {
    predicate: (request) => request.url().endsWith('grammar_bg.wasm'),
    timeout: 100_000,
  });
  await page.evaluate(() => {
    window.engine = start({ workerUrl: flawed('grammarTrap').workerUrl });
    return engine.ensureReady();
  });
  await prefetched;
  await page.context().route('**', (route) => route.abort());
  await page.context().setOffline(true);
  const ends = await page.evaluate(async () => {
    const responseFormat = { jsonSchema: { type: 'string', minLength: 90 } };
    const ask = (opts) => read(engine.generate(user('Tell a story.'), { maxNewTokens: 12, ...opts }));
    const first = await Promise.all([ask({ responseFormat }), ask({ responseFormat }), ask()]);
    return [...first, await ask({ responseFormat })].map(({ end }) => end.code ?? end.kind);
  });
  assert.deepEqual(ends, ['crashed', 'crashed', 'usage', 'usage']);
});
