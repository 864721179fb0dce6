// The Express chat shows a chat only to its owner, and a logout ends all that the login began.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../../scripts/processes.ts';
import { holdNextStart } from '../support/starts.js';
import { ADA, BOB, callsWith, hungUp, openChat, openLogin, origin, promptOf } from './express-app.js';

async function startStatus(text, cookies = []) {
  const body = JSON.stringify({ provider: 'chat', model: 'any', messages: [{ role: 'user', text }] });
  const cookie = cookies.map(({ name, value }) => `${name}=${value}`).join('; ');
  const headers = { 'content-type': 'application/json', cookie };
  return (await fetch(`${origin}/api/inference/job`, { method: 'POST', headers, body })).status;
}

test('someone who is not logged in spends nothing', async (t) => {
  const stranger = await openLogin(t);
  await stranger.submitLogin({ ...ADA, password: 'wrong' });
  await stranger.see('is wrong');
  assert.equal(await startStatus('Free ride'), 401);
  assert.deepEqual(callsWith('Free ride'), []);
});

test('only its owner can read a job', async (t) => {
  const [ada, bob] = [await openChat(t, ADA), await openChat(t, BOB)];
  const reading = ada.page.waitForRequest(/stream/);
  await ada.answer(await ada.ask('Mine'), 'Yours');
  const url = (await reading).url();
  const statusFor = ({ page }) => page.evaluate(async (url) => (await fetch(url)).status, url);
  assert.deepEqual([await statusFor(ada), await statusFor(bob)], [200, 404]);
});

test('the next person on the tab gets a chat of their own', async (t) => {
  const tab = await openChat(t, ADA);
  await tab.answer(await tab.ask('Before'), 'For Ada');
  await tab.page.goto(`${origin}/login.html`);
  await tab.logIn(BOB);
  const call = await tab.ask('After');
  await tab.answer(call, 'Welcome');
  assert.deepEqual([promptOf(call), await tab.log()], [['After'], ['After', 'Welcome']]);
});

test('Back after a logout shows no chat, though the page comes from the back-forward cache', async (t) => {
  const ada = await openChat(t, ADA, { backForwardCache: true });
  await ada.answer(await ada.ask('My secret'), 'Safe with me');
  // Only a page that the cache has kept alive still has this listener.
  await ada.page.evaluate(() =>
    addEventListener('pageshow', () => localStorage.setItem('restored', document.body.textContent), true),
  );
  const watcher = await ada.openTab('/login.html');
  await ada.logOut();
  await ada.page.evaluate(() => history.back());
  const restored = await until(() => watcher.page.evaluate(() => localStorage.getItem('restored')));
  assert.doesNotMatch(restored, /My secret|Safe with me/);

  await ada.logIn(ADA);
  assert.deepEqual(await ada.log(), []);
});

test('a login as another user in a second tab takes the chat off the first', async (t) => {
  const first = await openChat(t, ADA);
  const call = await first.ask('Ada only');
  await (await first.openTab('/login.html')).logIn(BOB);
  await first.page.getByText('Ada only').waitFor({ state: 'detached' });
  await hungUp(call);
  assert.deepEqual(promptOf(await first.ask('Bob here')), ['Bob here']);
});

test("a tab that has not heard of the new login sends nothing as that user's", async (t) => {
  const ada = await openChat(t, ADA);
  await ada.answer(await ada.ask('Private'), 'Noted');
  await ada.page.request.post(`${origin}/login`, { form: BOB });
  const starting = ada.page.waitForResponse('**/api/inference/job');
  await ada.send('Whose is this?');
  assert.equal((await starting).status(), 401);
  await ada.page.getByText('Private').waitFor({ state: 'detached' });
  assert.deepEqual(promptOf(await ada.ask('Bob again')), ['Bob again']);
  assert.deepEqual(callsWith('Whose is this?'), []);
});

test('a copy of the cookie is dead after a logout', async (t) => {
  const ada = await openChat(t, ADA);
  const cookies = await ada.page.context().cookies();
  assert.equal(await startStatus('Before the logout', cookies), 201);
  await ada.logOut();
  assert.equal(await startStatus('After the logout', cookies), 401);
  assert.equal((await ada.page.goto(origin)).url(), `${origin}/login.html`);
});

test("a logout stops the jobs of all its tabs and erases their chats, and spares another browser's", async (t) => {
  const [first, phone] = [await openChat(t, ADA), await openChat(t, ADA)];
  const second = await first.openTab('/');
  const [read, spared] = [await first.ask('In the first tab'), await phone.ask('On the phone')];
  read.send('Running');
  await first.see('Running');
  // This page never learns the id of its job.
  const start = await holdNextStart(second.page);
  const unread = await second.ask('In the second tab');
  await start.made;

  await second.logOut();
  await Promise.all([hungUp(read), hungUp(unread), first.page.waitForURL('**/login.html')]);
  for (const { page } of [first, second]) {
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify(sessionStorage)), /tab|Running/);
  }
  await phone.answer(spared, 'Unharmed');
});

test('a logout stops a job that an earlier login began', async (t) => {
  const ada = await openChat(t, ADA);
  const call = await ada.ask('Long one');
  call.send('One');
  await ada.see(/^One/);
  await ada.page.context().clearCookies();
  await ada.page.reload();
  await ada.logIn(ADA);
  call.send(' two');
  await ada.see('One two');
  await ada.logOut();
  await hungUp(call);
});
