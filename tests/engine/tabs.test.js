// Tabs of one site that use the same model.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { smollm2_135m, smollm2_360m } from 'inbrowser/local';
import { launchChromium } from '../../scripts/browser.ts';
import { openFreezableTab } from './freezable-tab.js';
import { sleep } from './inside/check.js';
import { equip } from './page-with-engine.js';
import { startSite } from './site.js';

const site = await startSite();
after(site.close);

/** In a tab: asks behind 200 tokens, and says what the tab's engine reported meanwhile. */
async function ask(kind) {
  if (!window.engine) {
    window.engine = start({}, kind);
    for (const notice of ['state', 'load']) engine.on(notice, (value) => notices.push(value));
  }
  window.notices = [];
  const { text, end } = await read(engine.generate(behind('Ada', 200), { maxNewTokens: 8 }));
  return { text, read: end.promptTokens - end.cachedTokens, notices: notices.length, state: engine.state };
}

/** What the pages' processes hold, with each shared page of memory counted once. */
async function megabytes(browser) {
  const devtools = await browser.newBrowserCDPSession();
  const { processInfo } = await devtools.send('SystemInfo.getProcessInfo');
  const kilobytes = ({ id }) =>
    Number(readFileSync(`/proc/${id}/smaps_rollup`, 'utf8').match(/Pss:\s+(\d+)/)[1]);
  const renderers = processInfo.filter(({ type }) => type === 'renderer');
  return renderers.reduce((sum, renderer) => sum + kilobytes(renderer), 0) / 1000;
}

const skip = process.platform !== 'linux' && 'memory is read from /proc';

for (const kind of ['createWorkerEngine', 'createEngine']) {
  test(`${kind}: three tabs hold one copy of the weights, and each gets it back unseen`, {
    skip,
  }, async (t) => {
    const browser = await launchChromium();
    t.after(() => browser.close());
    const context = await browser.newContext();
    const [tabs, held] = [[], []];
    let first;
    for (let n = 0; n < 3; n++) {
      tabs.push(await context.newPage());
      await tabs[n].goto(site.url);
      await equip(tabs[n], smollm2_360m);
      const answer = await tabs[n].evaluate(ask, kind);
      first ??= answer;
      if (n === 1) continue;
      await sleep(20_000);
      held.push(await megabytes(browser));
    }
    t.diagnostic(`one tab: ${Math.round(held[0])} MB, three: ${Math.round(held[1])} MB`);
    assert.ok(held[0] > 385 && held[1] - held[0] < 300, String(held));

    await context.route('**', (route) => route.abort());
    await context.setOffline(true);
    assert.deepEqual(await tabs[0].evaluate(ask), { text: first.text, read: 1, notices: 0, state: 'ready' });
  });
}

test('a frozen tab holds nobody up, and a model that was deleted meanwhile loads in the open', async (t) => {
  const browser = await launchChromium();
  t.after(() => browser.close());
  const open = async () => equip(await openFreezableTab(browser, site.url), smollm2_135m);
  const [frozen, other] = [await open(), await open()];
  const { text } = await frozen.evaluate(ask);
  await frozen.setState('frozen');
  assert.equal((await other.evaluate(ask)).text, text);

  await frozen.setState('active');
  await sleep(12_000);
  assert.ok(await other.evaluate(() => local.deleteCachedModel(options)));
  const again = await frozen.evaluate(ask);
  assert.deepEqual([again.text, again.notices > 4, again.state], [text, true, 'ready']);
});
