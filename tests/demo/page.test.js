import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createResumableClient } from 'inbrowser/client';
import { until } from '../../scripts/processes.ts';
import { collect, textOf } from '../support/loopback.js';
import { CAPITAL, demo, LONG, openDemo, scriptRelay } from './visitor.js';

test('from the relay to the device, and then offline', async (t) => {
  const { proxy, page, button, choose, see, ask, turn } = await openDemo(t);
  const weights = () => proxy.requests.filter(({ url }) => url.endsWith('.safetensors'));
  const finishDownload = proxy.hold(/safetensors$/, 136e6);

  await t.test('the picker states sizes, and nothing downloads unasked', async () => {
    for (const size of ['271 MB', '726 MB', '3.4 GB']) await see(`· ${size} download`);
    await choose(/135M/);
    await see('SmolLM2 135M is a 271 MB download');
    assert.deepEqual(weights(), []);
  });

  await t.test('the relay answers while the bar shows the download', async () => {
    await choose(/Relay, then device/);
    await ask(CAPITAL);
    const { answer, place } = await turn();
    assert.match(answer, /Paris/);
    assert.equal(place, 'Through the relay');
    await page.waitForFunction(() => document.querySelector('progress').value > 0.45);
    assert((await page.getByRole('progressbar').evaluate((bar) => bar.value)) < 0.55);
  });

  await t.test('a paused download resumes where it was', async () => {
    await button('Pause').click();
    await see('Partly cached');
    finishDownload();
    await button('Resume').click();
    await see(/135M is ready · relaxed SIMD/);
    await see(/^Cached · 14\d MB/);
    assert.match(weights().at(-1).headers.range, /^bytes=\d{8,}-$/);
    assert(await page.evaluate(() => crossOriginIsolated));
  });

  await t.test('the device answers with a live speed, until Stop', async () => {
    await button('New chat').click();
    await ask(LONG);
    await page.waitForFunction(() => {
      const timed = /\d+ tokens\/s/.test(document.querySelector('[aria-busy=true] .note').textContent);
      if (timed) document.querySelector('#composer [type=submit]').click();
      return timed;
    });
    const { answer, place, note } = await turn();
    assert.notEqual(answer, '');
    assert.deepEqual([place, note], ['On this device', 'SmolLM2 135M · Stopped']);
  });

  await t.test('with the server gone, the page reloads and answers', async () => {
    await button('New chat').click();
    await page.evaluate(() => navigator.serviceWorker.ready);
    proxy.close();
    await page.reload();
    await ask(CAPITAL);
    const { answer, place, note } = await turn();
    assert.match(answer, /Paris/);
    assert.equal(place, 'On this device');
    assert.match(note, /\d+ tokens · \d+ tokens\/s$/);
  });

  await t.test('it extracts JSON, and says what is wrong with a schema', async () => {
    await choose('Extract JSON');
    await button('Extract').click();
    await button('Extract').waitFor();
    assert.equal(await page.locator('#extract .error').textContent(), '');
    const person = JSON.parse(await page.getByLabel('Result').textContent());
    assert.deepEqual(Object.keys(person), ['name', 'age', 'city', 'job', 'pet']);
    assert.deepEqual([person.name, person.age], ['Maria Santos', 34]);

    await page.getByLabel('JSON Schema').fill('{');
    await button('Extract').click();
    await see('The schema is not JSON');
  });

  await t.test('a deleted model is gone, and its failed download can be retried', async () => {
    await button('Delete SmolLM2 135M').click();
    await see('SmolLM2 135M is a 271 MB download');
    assert.equal(await page.getByText(/cached/i).count(), 0);
    await button('Download').click();
    await button('Retry').waitFor();
  });
});

test('Pause stops the answer that waits for the download', async (t) => {
  const { proxy, button, choose, ask, turn } = await openDemo(t);
  proxy.hold(/safetensors$/, 1e6);
  await choose(/135M/);
  await ask(CAPITAL);
  await button('Pause').click();
  const { error, note } = await turn();
  assert.deepEqual([error, note], ['', 'SmolLM2 135M · Stopped']);
});

test('a relayed answer survives a cut and a reload', async (t) => {
  const { proxy, page, button, choose, see, ask, turn } = await openDemo(t);
  const streams = () => proxy.requests.map(({ url }) => url).filter((url) => url.includes('/stream'));
  const offset = async () => Number((await page.locator('#relay').textContent()).match(/offset (\d+)/)[1]);
  // Each connection delivers two or three events, and then stalls.
  const release = proxy.hold(/\/stream/, 150);

  await choose(/Through the relay/);
  await ask('Name three colours.');
  await see(/Relay streaming · offset [2-3] · 0 reconnects/);
  await button('Cut connection').click();
  await see(/Relay streaming · offset [4-6] · 1 reconnect$/);
  assert.match(streams()[1], /from=[2-3]$/);

  await page.reload();
  await see(/Relay streaming/);
  release();
  const { answer, error, place } = await turn();
  const [, jobId] = streams()[0].match(/job\/(.+)\/stream/);
  const log = await collect(
    createResumableClient({ startUrl: `${demo.origin}/api/inference/job` }).resume(jobId),
  );
  assert.deepEqual({ answer, error, place }, { answer: textOf(log), error: '', place: 'Through the relay' });
  assert.equal(await offset(), log.length);
  assert.equal(proxy.requests.filter(({ method }) => method === 'POST').length, 1);
});

test('Escape cancels a relayed job, after a reload too', async (t) => {
  const { proxy, page, choose, see, ask, turn } = await openDemo(t);
  proxy.hold(/\/stream/, 150);
  await choose(/Through the relay/);
  await ask(LONG);
  await see(/Relay streaming/);
  await page.reload();
  await see(/Relay streaming/);
  await page.getByLabel('Message').press('Escape');
  assert.match((await turn()).note, /Stopped$/);
  await until(() => proxy.requests.some(({ method }) => method === 'DELETE'));
});

test('by keyboard on a phone, in light and dark, with markup kept as text', async (t) => {
  const { page, turn } = await openDemo(t);
  const markup = `<img src="x"><b>${'w'.repeat(200)}</b>`;
  await scriptRelay(page, [
    { kind: 'text', text: markup },
    { kind: 'error', message: markup },
  ]);
  await page.setViewportSize({ width: 320, height: 568 });
  const press = async (keys) => {
    for (const key of keys.split(' ')) await page.keyboard.press(key);
  };
  const sideways = () =>
    page.$$eval('html, #transcript, #extract, #settings', (boxes) =>
      boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.id),
    );

  // Settings, the second mode, and out; then past three ideas to the message.
  await press('Tab Tab Enter Tab ArrowDown');
  assert.deepEqual(await sideways(), []);
  await press('Escape Tab Tab Tab Tab');
  await page.keyboard.type(markup);
  await press('Enter');
  const { answer, error, place } = await turn();
  assert.deepEqual([answer, error, place], [markup, markup, 'Through the relay']);
  assert.equal(await page.locator('#log :is(img, b)').count(), 0);
  assert.deepEqual(await sideways(), []);
  await page.getByRole('radio', { name: 'Chat' }).press('ArrowRight');
  await page.getByLabel('JSON Schema').waitFor();
  assert.deepEqual(await sideways(), []);

  for (const [colorScheme, lightPage] of Object.entries({ light: true, dark: false })) {
    await page.emulateMedia({ colorScheme });
    const colours = await page.$eval('body', (body) => {
      const { backgroundColor, color } = getComputedStyle(body);
      return [backgroundColor, color];
    });
    const isLight = colours.map((colour) => colour.match(/\d+/g).every((channel) => channel > 128));
    assert.deepEqual(isLight, [lightPage, !lightPage]);
  }
});
