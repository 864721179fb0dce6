// The chat through the relay: what it keeps, what it sends, and how often.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../../scripts/processes.ts';
import { plainHttp } from '../support/page.js';
import { holdNextStart, outlastStart } from '../support/starts.js';
import { answerOf, CAPITAL, LONG, openDemo, promptOf, savedTurn, scriptRelay } from './visitor.js';

/** The jobs that the page has read or cancelled. */
const jobsOf = ({ requests }) => [
  ...new Set(requests.flatMap(({ url }) => url.match(/(?<=job\/)\w+/) ?? [])),
];

test('a reload just after Send keeps the question and its one job, on plain http too', async (t) => {
  const { proxy, page, choose, ask, turn, questions } = await openDemo(t, plainHttp);
  assert.equal(await page.evaluate(() => isSecureContext), false);
  await choose(/Through the relay/);
  const start = await holdNextStart(page);
  await ask(CAPITAL);
  const jobId = await start.made;
  await page.reload();
  assert.deepEqual(await questions(), [CAPITAL]);
  assert.match((await turn()).answer, /Paris/);
  assert.deepEqual(jobsOf(proxy), [jobId]);
});

test('a start whose response is late is one job', async (t) => {
  const { proxy, page, choose, ask, turn } = await openDemo(t);
  await page.clock.install();
  await choose(/Through the relay/);
  const start = await holdNextStart(page);
  await ask(CAPITAL);
  const jobId = await start.made;
  await outlastStart(page);
  const { answer, error } = await turn();
  assert.deepEqual([error, jobsOf(proxy)], ['', [jobId]]);
  assert.match(answer, /Paris/);
});

test('a Stop that comes before the start is answered cancels the job', async (t) => {
  const { proxy, page, button, choose, ask, turn } = await openDemo(t);
  await choose(/Through the relay/);
  const start = await holdNextStart(page);
  await ask(LONG);
  const jobId = await start.made;
  await button('Stop').click();
  assert.match((await turn()).note, /Stopped$/);
  start.deliver();
  await until(() => proxy.requests.some(({ method, url }) => method === 'DELETE' && url.endsWith(jobId)));
});

test('a job that is gone after a reload leaves what was read', async (t) => {
  const { proxy, page, choose, see, ask, turn } = await openDemo(t);
  proxy.hold(/\/stream/, 150);
  await choose(/Through the relay/);
  await ask(CAPITAL);
  await see(/Relay streaming/);
  const read = await page.locator('.answer').textContent();
  const url = `${proxy.origin}/api/inference/job/${'0'.repeat(32)}/stream?from=0`;
  await page.context().route('**/stream?*', (route) => route.continue({ url }));
  await page.reload();
  const { answer, error } = await turn();
  assert.equal(answer.slice(0, read.length), read);
  assert.notEqual(error, '');
});

test('a draft outlives an idea, a failed answer and a reload', async (t) => {
  const { page, button, choose, turn } = await openDemo(t);
  await scriptRelay(page, [{ kind: 'error', code: 'upstream_failed', message: 'It broke' }]);
  await choose(/Through the relay/);
  await page.getByLabel('Message').fill('Half a thou');
  await button('Why is the sky blue?').click();
  assert.equal((await turn()).error, 'It broke');
  await page.reload();
  assert.equal(await page.getByLabel('Message').inputValue(), 'Half a thou');
});

test('a double click on Send sends once, and stops nothing', async (t) => {
  const { page, starts, button, choose, turn, questions } = await openDemo(t);
  await choose(/Through the relay/);
  const start = await holdNextStart(page);
  await page.getByLabel('Message').fill(CAPITAL);
  await button('Send').dblclick();
  assert.deepEqual(await questions(), [CAPITAL]);
  start.deliver();
  assert.match((await turn()).answer, /Paris/);
  assert.equal(starts.length, 1);
});

test('a chat that the first release saved opens, and its answer goes on', async (t) => {
  const { page, starts, restore, turn, questions } = await openDemo(t);
  await scriptRelay(page, answerOf('Second answer'));
  const running = { ...savedTurn('Second', '', 'relay'), jobId: 'scripted' };
  await restore('device', [savedTurn('First', 'First answer', 'device'), running]);
  assert.equal((await turn()).answer, 'Second answer');
  assert.deepEqual([await questions(), starts], [['First', 'Second'], []]);
});

for (const mode of [/Through the relay/, /Relay, then device/]) {
  test(`"${mode.source}" gets the device's turns only once the visitor agrees`, async (t) => {
    const { proxy, page, starts, button, choose, see, ask, turn, restore } = await openDemo(t);
    proxy.hold(/safetensors$/, 0);
    await scriptRelay(page, answerOf('Fine'));
    await restore('device', [savedTurn('My PIN is 4711', 'Noted: 4711', 'device')]);
    await choose(mode);
    await ask('One');
    await turn();
    await ask('Two');
    await turn();
    assert.deepEqual(starts.map(promptOf), [['One'], ['One', 'Fine', 'Two']]);

    await see('The relay will not see 1 turn from this device.');
    await button('Share with the relay').click();
    await ask('Three');
    await turn();
    assert.deepEqual(promptOf(starts[2]).slice(0, 3), ['My PIN is 4711', 'Noted: 4711', 'One']);
    assert(await page.locator('#privacy').isHidden());
  });
}

test('a chat that is nearly full is cut once, before an answer runs out of room', async (t) => {
  const { page, starts, see, ask, turn, restore } = await openDemo(t);
  const earlier = ['A', 'B', 'C', 'D'].map((question) => savedTurn(question, 'word '.repeat(100), 'relay'));
  await restore('relay', earlier);
  for (const [question, promptTokens] of Object.entries({ E: 7900, F: 3000, G: 3100 })) {
    await scriptRelay(page, answerOf('Fine', promptTokens));
    await ask(question);
    await turn();
  }
  assert.deepEqual(
    starts.map((start) => promptOf(start)[0]),
    ['A', 'D', 'D'],
  );
  await see('leaves out its first 3 turns');
});

test('a message that is too long says so, and costs the chat nothing', async (t) => {
  const { starts, ask, turn, restore } = await openDemo(t);
  await restore('relay', [savedTurn('Hello', 'Hello!', 'relay')]);
  await ask('word '.repeat(9000));
  assert.equal((await turn()).error, 'This message is too long for the model. Send a shorter one.');
  await ask(CAPITAL);
  assert.match((await turn()).answer, /Paris/);
  assert.deepEqual(promptOf(starts.at(-1)), ['Hello', 'Hello!', CAPITAL]);
});
