// Tabs of Chromium that want the same model, when the one with the lock makes no progress.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { smollm2_135m } from 'inbrowser/local';
import { launchChromium } from '../../scripts/browser.ts';
import { fetchModel } from '../../scripts/models.ts';
import { openPage } from '../support/page.js';
import { openFreezableTab } from './freezable-tab.js';
import { sleep, until } from './inside/check.js';
import { load, READY, startLoad } from './loading.js';
import { half, startTinyHost, status, whole } from './tiny-host.js';

async function tabs(t, url, count) {
  const pages = [await openPage(t, url)];
  while (pages.length < count) {
    pages.push(await pages[0].context().newPage());
    await pages.at(-1).goto(url);
  }
  return pages;
}

const call = (page, name, argument) =>
  page.evaluate(
    async ([name, argument]) => (await import('/pkg/dist/local.js'))[name](argument),
    [name, argument],
  );
const completeness = async (page) => (await call(page, 'listCachedModels')).map(({ complete }) => complete);

/** The size of every file in the cache, together. */
const storedBytes = (page) =>
  page.evaluate(async () => {
    let bytes = 0;
    const root = await (await navigator.storage.getDirectory()).getDirectoryHandle('inbrowser');
    for await (const folder of root.values())
      for await (const file of folder.values()) bytes += (await file.getFile()).size;
    return bytes;
  });

/** Stops the page's thread when it has opened `entry.json` for the `nth` time. Gives the way to go on. */
async function loadAndStopInWrite(page, options, nth) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Debugger.enable');
  await page.evaluate((left) => {
    const { createWritable } = FileSystemFileHandle.prototype;
    FileSystemFileHandle.prototype.createWritable = async function () {
      const writable = await createWritable.call(this);
      // biome-ignore lint/suspicious/noDebugger: this is how the test stops the page
      if (this.name === 'entry.json' && --left === 0) debugger;
      return writable;
    };
  }, nth);
  const stopped = new Promise((resolve) => devtools.once('Debugger.paused', resolve));
  const { outcome } = await startLoad(page, options, 'createEngine');
  await stopped;
  return () => devtools.send('Debugger.resume').then(() => outcome);
}

describe('the lock of a download', { concurrency: true, timeout: 120_000 }, () => {
  test('is taken from a holder that does nothing, by one of those who wait', async (t) => {
    const host = await startTinyHost(t, { 'a.bin': [half, whole] });
    const [zombie, ...others] = await tabs(t, host.url, 3);
    await (await startLoad(zombie, host.options)).reports(({ file }) => file === 'a.bin');
    // What Safari leaves of a worker after a reload: its lock, and nothing else.
    await zombie.evaluate(async () => {
      const [{ name }] = (await navigator.locks.query()).held;
      await window.engine.dispose();
      await new Promise((held) =>
        navigator.locks.request(name, () => new Promise(() => held())).catch(() => {}),
      );
    });
    assert.deepEqual(await Promise.all(others.map((page) => load(page, host.options))), [READY, READY]);
    assert.equal(host.requests['a.bin'].length, 2);
  });

  test('is taken from a tab that stopped in mid-write, which then changes nothing', async (t) => {
    const host = await startTinyHost(t);
    const [first, second] = await tabs(t, host.url, 2);
    const goOn = await loadAndStopInWrite(first, host.options, 1);
    assert.deepEqual(await load(second, host.options), READY);
    const bytes = await storedBytes(second);

    assert.deepEqual(await goOn(), READY);
    await sleep(500);
    assert.deepEqual([await completeness(second), await storedBytes(second)], [[true], bytes]);
    assert.equal(host.requests['a.bin'].length, 2);
  });

  test('is taken from a frozen tab, which gets the model when it wakes', async (t) => {
    const host = await startTinyHost(t, { 'a.bin': [half, whole] });
    const browser = await launchChromium();
    t.after(() => browser.close());
    const [first, second] = [
      await openFreezableTab(browser, host.url),
      await openFreezableTab(browser, host.url),
    ];
    const frozen = await startLoad(first, host.options);
    await frozen.reports(({ file }) => file === 'a.bin');
    await first.evaluate(() => document.addEventListener('freeze', () => window.steps.push('froze')));
    await first.setState('frozen');
    assert.deepEqual(await load(second, host.options), READY);

    await first.setState('active');
    assert.deepEqual(await frozen.outcome, READY);
    assert.deepEqual([(await frozen.steps()).includes('froze'), host.requests['a.bin'].length], [true, 2]);
  });

  test('stays with a holder that waits out an outage, and the other tab says so', async (t) => {
    // That is longer than a holder may be silent.
    const host = await startTinyHost(t, { 'a.bin': [status(503, { 'retry-after': 15 }), whole] });
    const [first, second] = await tabs(t, host.url, 2);
    const holder = await startLoad(first, host.options);
    await holder.reports(({ waiting }) => waiting === 'server');
    const waiter = await startLoad(second, host.options);
    await waiter.reports(({ waiting }) => waiting === 'server');
    assert.deepEqual([await holder.outcome, await waiter.outcome], [READY, READY]);
    assert.deepEqual(
      Object.values(host.requests).map(({ length }) => length),
      [1, 2],
    );
  });

  test('does not hold up a delete, when its holder has stopped in mid-write', async (t) => {
    const host = await startTinyHost(t);
    const [first, second] = await tabs(t, host.url, 2);
    await fetchModel(smollm2_135m.model);
    await loadAndStopInWrite(first, { ...smollm2_135m, weightsBaseUrl: '/models/stall=0.05' }, 3);
    assert.equal(await call(second, 'deleteCachedModel', smollm2_135m), true);
    assert.deepEqual([await completeness(second), await storedBytes(second)], [[], 0]);
  });

  test('does not hold up a delete, when its holder waits for the network', async (t) => {
    const host = await startTinyHost(t);
    const [page] = await tabs(t, host.url, 1);
    await fetchModel(smollm2_135m.model);
    await startLoad(page, {
      ...smollm2_135m,
      weightsBaseUrl: '/models/cut=0.02',
      downloadRetryMs: Infinity,
    });
    await until(async () => (await completeness(page)).length > 0, 'the download has begun', 60_000);
    assert.equal(await call(page, 'deleteCachedModel', smollm2_135m), true);
  });
});
