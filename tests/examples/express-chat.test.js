// The Express chat loses nothing that was typed or read, and pays for each message once.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../../scripts/processes.ts';
import { plainHttp } from '../support/page.js';
import { holdNextStart, outlastStart } from '../support/starts.js';
import { typeCheck } from './example.js';
import {
  ADA,
  API_KEY,
  callsWith,
  hungUp,
  openChat,
  openLogin,
  origin,
  project,
  promptOf,
  server,
  upstream,
} from './express-app.js';

const callFor = (text) => until(() => callsWith(text)[0]);

test('it type-checks', () => typeCheck(project, 'server.js', 'public/chat.js'));

test('a chat on a plain-http page', async (t) => {
  const ada = await openChat(t, ADA, { url: plainHttp(origin) });
  assert.equal(await ada.page.evaluate(() => isSecureContext), false);

  await t.test("answers on the server's key and model, through a reload", async () => {
    const call = await ada.ask('Greet me');
    assert.deepEqual([call.key, call.body.model], [API_KEY, 'small']);
    call.send('<b>Hello');
    await ada.see('<b>Hello');
    await ada.page.reload();
    await ada.answer(call, ' again');
    assert.deepEqual(await ada.log(), ['Greet me', '<b>Hello again']);
    assert.equal(upstream.calls.length, 1);
  });

  await t.test('sends the history, and Stop closes the upstream call', async () => {
    const call = await ada.ask('More');
    assert.deepEqual(promptOf(call), ['Greet me', '<b>Hello again', 'More']);
    await ada.press('Stop');
    await hungUp(call);
    await ada.idle();
  });

  await t.test('goes on with an answer after a login that ran out', async () => {
    const call = await ada.ask('Two halves');
    call.send('Half');
    await ada.see('Half');
    await ada.page.context().clearCookies();
    await ada.page.evaluate(() => dispatchEvent(new Event('online')));
    await ada.page.waitForURL('**/login.html');
    call.send(' and half');
    call.finish();
    await ada.logIn(ADA);
    await ada.see(/^Half and half$/);
  });

  await t.test('takes another message after the provider was unreachable', async () => {
    const call = await ada.ask('Break');
    call.send('Cut');
    await ada.see('Cut');
    call.response.socket.destroy();
    await ada.see('connection to the provider failed');
    await ada.answer(await ada.ask('Again'), 'Back');
  });

  await t.test('takes back a message that was refused', async () => {
    (await ada.ask('Endless')).response.writeHead(400).end('{"error":"Too long"}');
    await ada.see('Too long');
    await ada.idle();
    assert.equal(await ada.box.inputValue(), 'Endless');
    const call = await ada.ask('Brief');
    await ada.answer(call, 'Shorter');
    assert.deepEqual(promptOf(call).slice(-2), ['Back', 'Brief']);
  });
});

test('a reload just after Send keeps the message, its one call, and the next draft', async (t) => {
  const ada = await openChat(t, ADA);
  const start = await holdNextStart(ada.page);
  const call = await ada.ask('Quick reload');
  await start.made;
  await ada.box.fill('A draft');
  await ada.page.reload();
  await ada.answer(call, 'Still here');
  assert.deepEqual(await ada.log(), ['Quick reload', 'Still here']);
  assert.equal(await ada.box.inputValue(), 'A draft');
  assert.equal(callsWith('Quick reload').length, 1);
});

test('a message that is sent after the login ran out is answered after the next', async (t) => {
  const ada = await openChat(t, ADA);
  await ada.page.context().clearCookies();
  await ada.send('Too late');
  await ada.logIn(ADA);
  await ada.answer(await callFor('Too late'), 'In time');
  assert.deepEqual(await ada.log(), ['Too late', 'In time']);
  assert.equal(callsWith('Too late').length, 1);
});

test('a mistyped name at the login keeps the chat', async (t) => {
  const ada = await openChat(t, ADA);
  await ada.answer(await ada.ask('Remember'), 'I will');
  await ada.page.context().clearCookies();
  await ada.page.reload();
  await ada.submitLogin({ ...ADA, name: 'adda' });
  await ada.see('is wrong');
  await ada.logIn(ADA);
  await ada.see('I will');
  assert.deepEqual(await ada.log(), ['Remember', 'I will']);
});

test('a failure while the next message is being typed keeps both', async (t) => {
  const ada = await openChat(t, ADA);
  const call = await ada.ask('First.');
  await ada.box.fill('Second');
  call.response.writeHead(400).end('{"error":"Refused"}');
  await ada.idle();
  assert.equal(await ada.box.inputValue(), 'First. Second');
});

test('a start whose response is late is one call', async (t) => {
  const ada = await openLogin(t);
  await ada.page.clock.install();
  await ada.logIn(ADA);
  const start = await holdNextStart(ada.page);
  const call = await ada.ask('Slow start');
  await start.made;
  await outlastStart(ada.page);
  await ada.answer(call, 'Found');
  assert.deepEqual(await ada.log(), ['Slow start', 'Found']);
  assert.deepEqual([await ada.box.inputValue(), await ada.page.locator('#error').textContent()], ['', '']);
  assert.equal(callsWith('Slow start').length, 1);
});

test('a Stop that comes before the start is answered still stops the job', async (t) => {
  const ada = await openChat(t, ADA);
  const start = await holdNextStart(ada.page);
  const call = await ada.ask('Never mind');
  await ada.press('Stop');
  start.deliver();
  await hungUp(call);
});

test('a chat that the first release saved opens, and its answer goes on', async (t) => {
  const ada = await openChat(t, ADA);
  const reading = ada.page.waitForRequest(/stream/);
  const call = await ada.ask('Old question');
  const [, jobId] = (await reading).url().match(/job\/(.+)\/stream/);
  const tab = await ada.openTab('/login.html');
  await tab.page.evaluate((jobId) => {
    sessionStorage.setItem('user', 'ada');
    sessionStorage.setItem(
      'chat-v1',
      JSON.stringify({ messages: [{ role: 'user', text: 'Old question' }], jobId }),
    );
  }, jobId);
  await tab.page.goto(origin);
  await tab.answer(call, 'Old answer');
  assert.deepEqual(await tab.log(), ['Old question', 'Old answer']);
  assert.equal(callsWith('Old question').length, 1);
});

test('a restart of the server keeps what was read, and makes no second call', async (t) => {
  const ada = await openChat(t, ADA);
  (await ada.ask('Restart')).send('So far');
  await ada.see('So far');
  await server.restart();
  await ada.logIn(ADA);
  await ada.page.locator('#error:not(:empty)').waitFor();
  await ada.idle();
  assert.deepEqual(await ada.log(), ['Restart', 'So far']);
  assert.equal(callsWith('Restart').length, 1);
});

for (const [route, status] of [
  ['**/job', 403],
  ['**/stream?*', 402],
]) {
  test(`a proxy's ${status} ends the turn, and the message returns to the box`, async (t) => {
    const ada = await openChat(t, ADA);
    await ada.page.route(route, (refused) => refused.fulfill({ status, body: 'Not through here' }));
    await ada.page.getByLabel('Message').fill(t.name);
    await ada.press('Send');
    await ada.see('Not through here');
    await ada.idle();
    assert.equal(await ada.page.getByLabel('Message').inputValue(), t.name);
    for (const call of callsWith(t.name)) await hungUp(call);
  });
}
