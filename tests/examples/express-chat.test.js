import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freePort, startProcess } from '../../scripts/processes.ts';
import { createProject } from '../package/project.js';
import { openPage } from '../support/page.js';
import { startUpstream } from '../support/upstream.js';
import { typeCheck } from './example.js';

const API_KEY = 'sk-only-on-the-server';

test('the Express chat', async (t) => {
  const project = await createProject(['examples/express-chat']);
  const [upstream, PORT] = [await startUpstream(), await freePort()];
  t.after(upstream.close);
  const USERS = JSON.stringify({ ada: 'lovelace', 鮑勃: 'builder' });
  const env = { BASE_URL: `${upstream.origin}/v1`, API_KEY, MODEL: 'small', USERS, PORT };
  const server = await startProcess('node', ['server.js'], /chat is at/, { cwd: project, env });
  t.after(() => server.kill());
  const origin = `http://127.0.0.1:${PORT}`;

  async function logIn(name, password, tab) {
    const page = tab ?? (await openPage(t, origin));
    await page.getByLabel('Name').fill(name);
    await page.getByLabel('Password').fill(password);
    await page.keyboard.press('Enter');
    await page.waitForURL((url) => url.href !== `${origin}/login.html`);
    return page;
  }
  const ada = await logIn('ada', 'lovelace');
  async function ask() {
    const call = upstream.nextCall();
    // The mock reads the message as its script, and leaves an empty one to the test.
    await ada.getByLabel('Message').fill('{}');
    await ada.getByRole('button', { name: 'Send' }).click();
    return call;
  }

  /** Ends `call` with an answer, and waits until the page takes the next message. */
  async function answer(call, text) {
    call.send(text);
    call.finish();
    await ada.getByText(text).waitFor();
    await ada.locator('#send:enabled').waitFor();
  }

  await t.test('type-checks', () => typeCheck(project, 'server.js', 'public/chat.js'));

  await t.test('spends nothing on someone who is not logged in', async () => {
    await (await logIn('ada', 'wrong')).getByText('is wrong').waitFor();
    const body = JSON.stringify({ provider: 'chat', model: 'any', messages: [{ role: 'user', text: '{}' }] });
    const headers = { 'content-type': 'application/json' };
    assert.equal((await fetch(`${origin}/api/inference/job`, { method: 'POST', headers, body })).status, 401);
    assert.equal(upstream.calls.length, 0);
  });

  await t.test("answers on the server's key and model, through a reload, to its owner alone", async () => {
    const reading = ada.waitForRequest(/stream/);
    const call = await ask();
    assert.deepEqual([call.key, call.body.model], [API_KEY, 'small']);
    call.send('<b>Hello');
    await ada.getByText('<b>Hello').waitFor();
    await ada.reload();
    call.send(' again');
    call.finish();
    await ada.getByText('again').waitFor();
    assert.deepEqual(await ada.locator('#log p').allTextContents(), ['{}', '<b>Hello again']);
    assert.equal(upstream.calls.length, 1);

    const url = (await reading).url();
    const statusFor = (page) => page.evaluate(async (url) => (await fetch(url)).status, url);
    assert.deepEqual([await statusFor(ada), await statusFor(await logIn('鮑勃', 'builder'))], [200, 404]);
  });

  await t.test('sends the history, and Stop closes the upstream call', { timeout: 60_000 }, async () => {
    const call = await ask();
    assert.deepEqual(
      call.body.messages.map(({ content }) => content),
      ['{}', '<b>Hello again', '{}'],
    );
    await ada.getByRole('button', { name: 'Stop' }).click();
    await call.closed;
    await ada.locator('#send:enabled').waitFor();
  });

  await t.test('goes on with an answer after a login that ran out', async () => {
    const call = await ask();
    call.send('Half');
    await ada.getByText('Half').waitFor();
    await ada.context().clearCookies();
    await ada.evaluate(() => dispatchEvent(new Event('online')));
    await ada.waitForURL('**/login.html');
    call.send(' and half');
    call.finish();
    await logIn('ada', 'lovelace', ada);
    await ada.getByText('Half and half', { exact: true }).waitFor();
  });

  await t.test('takes another message after the provider was unreachable', async () => {
    const call = await ask();
    call.send('Cut');
    await ada.getByText('Cut').waitFor();
    call.response.socket.destroy();
    await ada.getByText('connection to the provider failed').waitFor();
    await answer(await ask(), 'Back');
  });

  await t.test('takes back a message that was refused', async () => {
    (await ask()).response.writeHead(400).end('{"error":"Too long"}');
    await ada.getByText('Too long').waitFor();
    await ada.waitForFunction(() => document.querySelector('#message').value === '{}');
    const call = await ask();
    await answer(call, 'Shorter');
    assert.deepEqual(
      call.body.messages.slice(-2).map(({ content }) => content),
      ['Back', '{}'],
    );
  });

  await t.test('keeps a chat from the next person on the tab', async () => {
    await ada.goto(`${origin}/login.html`);
    await logIn('鮑勃', 'builder', ada);
    const call = await ask();
    await answer(call, 'Welcome');
    assert.equal(call.body.messages.length, 1);
  });

  await t.test('logs out', async () => {
    await ada.getByRole('button', { name: 'Log out' }).click();
    await ada.waitForURL('**/login.html');
    assert.equal((await ada.goto(origin)).url(), `${origin}/login.html`);
  });
});
