// `waitForLoad: false` in front of a fallback, on each kind of engine, in Chromium.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createEngine, createEngineModelClient, smollm2_135m } from 'inbrowser/local';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { until } from '../engine/inside/check.js';
import { half, startTinyHost, status, whole } from '../engine/tiny-host.js';
import { collect } from '../support/loopback.js';
import { openPage } from '../support/page.js';

/** Runs in the page. Each chat has a client of its own, since what a chat knows is the engine's. */
async function install([kind, options]) {
  const local = await import('/pkg/dist/local.js');
  const { withFallback } = await import('/pkg/dist/index.js');
  window.newEngine = async () => {
    await window.engine?.dispose();
    const worker = () => new Worker('/tests/engine/inside/own-worker.js', { type: 'module' });
    window.engine = local[kind](
      kind === 'connectWorkerEngine' ? { worker: worker(), engine: options } : options,
    );
  };
  window.chat = async () => {
    let sentOnFor;
    const cloud = {
      async *chat() {
        yield { kind: 'usage', usage: { promptTokens: 0, outputTokens: 0 } };
      },
    };
    const device = local.createEngineModelClient(window.engine, 'device', { waitForLoad: false });
    function when({ code }) {
      sentOnFor = code;
      return true;
    }
    const model = withFallback(device, cloud, { when });
    await Array.fromAsync(model.chat({ messages: [{ role: 'user', text: 'Hi' }], maxOutputTokens: 2 }));
    return sentOnFor ?? 'device';
  };
  await window.newEngine();
}

for (const kind of ['createEngine', 'createWorkerEngine', 'connectWorkerEngine']) {
  /** `chat()` gives `device`, or the code for which the prompt left it. */
  async function open(t, script, changes) {
    const host = await startTinyHost(t, script);
    const page = await openPage(t, host.url);
    await page.evaluate(install, [kind, { ...host.options, ...changes }]);
    return {
      host,
      page,
      chat: () => page.evaluate(() => window.chat()),
      newEngine: () => page.evaluate(() => window.newEngine()),
      reaches: (state) => until(() => page.evaluate((state) => window.engine.state === state, state), state),
    };
  }

  describe(kind, { timeout: 120_000 }, () => {
    test('a cached model is waited for, and a download is not', async (t) => {
      const { host, chat, newEngine, reaches } = await open(t);
      assert.equal(await chat(), 'not_ready');
      await reaches('ready');
      await newEngine();
      assert.deepEqual(await Promise.all([chat(), chat()]), ['device', 'device']);
      assert.equal(host.requests['a.bin'].length, 1);
    });

    test('nor is a download that the app began, or one that mends a damaged cache', async (t) => {
      const { host, page, chat, newEngine } = await open(t);
      await page.evaluate(async () => {
        await window.engine.ensureReady();
        const root = await (await navigator.storage.getDirectory()).getDirectoryHandle('inbrowser');
        for await (const folder of root.values()) await folder.removeEntry('0+65517.bin');
      });
      host.script['a.bin'] = [half];
      await newEngine();
      assert.equal(await chat(), 'not_ready');

      host.script['a.bin'] = [status(429, { 'retry-after': '300' })];
      await newEngine();
      await page.evaluate(() => void window.engine.ensureReady().catch(() => {}));
      await until(() => page.evaluate(() => window.engine.progress?.waiting === 'server'), 'it waits');
      assert.equal(await chat(), 'not_ready');
    });

    for (const [code, answer] of [
      ['bad_model', (response, bytes) => response.end(Buffer.from(bytes).fill(0, 60_000))],
      ['download_failed', status(404)],
    ]) {
      test(`a lasting ${code} is reported, and only \`ensureReady\` loads again`, async (t) => {
        const { host, page, chat, reaches } = await open(t, { 'a.bin': [answer, whole] });
        assert.equal(await chat(), 'not_ready');
        await reaches('error');
        assert.deepEqual([await chat(), await chat()], [code, code]);
        const error = await page.evaluate(() => window.engine.error);
        assert.deepEqual([error.code, error.retryable, host.requests['a.bin'].length], [code, false, 1]);

        await page.evaluate(() => window.engine.ensureReady());
        assert.deepEqual(
          [await chat(), await page.evaluate(() => window.engine.error)],
          ['device', undefined],
        );
      });
    }

    test('an outage is reported, and that chat takes the download up again', async (t) => {
      const { chat, reaches } = await open(t, { 'a.bin': [status(503), whole] }, { downloadRetryMs: 0 });
      assert.equal(await chat(), 'not_ready');
      await reaches('error');
      assert.equal(await chat(), 'download_failed');
      await reaches('ready');
      assert.equal(await chat(), 'device');
    });
  });
}

test('a worker whose script never comes holds up no prompt', async (t) => {
  const host = await startTinyHost(t);
  const page = await openPage(t, host.url);
  await page.context().route('**/worker.js', () => {});
  await page.evaluate(install, ['createWorkerEngine', host.options]);
  assert.equal(await page.evaluate(() => window.chat()), 'not_ready');
});

test('a model in a local folder is on the device', async () => {
  await fetchModel(smollm2_135m.model);
  const engine = createEngine({ ...smollm2_135m, weightsBaseUrl: modelsDir, cache: false });
  const device = createEngineModelClient(engine, 'device', { waitForLoad: false });
  const events = await collect(device.chat({ messages: [{ role: 'user', text: 'Hi' }], maxOutputTokens: 1 }));
  await engine.dispose();
  assert.equal(events.at(-1).kind, 'usage');
});
