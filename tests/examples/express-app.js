// The Express chat as it is installed, on a mock upstream, and what people do in it.
import { after } from 'node:test';
import { freePort, startProcess, until } from '../../scripts/processes.ts';
import { createProject } from '../package/project.js';
import { openPage } from '../support/page.js';
import { startUpstream } from '../support/upstream.js';

export const API_KEY = 'sk-only-on-the-server';
export const [ADA, BOB] = [
  { name: 'ada', password: 'lovelace' },
  { name: '鮑勃', password: 'builder' },
];

export const project = await createProject(['examples/express-chat']);
export const upstream = await startUpstream();
const PORT = await freePort();
const USERS = JSON.stringify({ [ADA.name]: ADA.password, [BOB.name]: BOB.password });
const env = { BASE_URL: `${upstream.origin}/v1`, API_KEY, MODEL: 'small', USERS, PORT };
export const server = await startProcess('node', ['server.js'], /chat is at/, { cwd: project, env });
export const origin = `http://127.0.0.1:${PORT}`;
after(() => Promise.all([server.kill(), upstream.close()]));

/** The texts of an upstream call's messages. */
export const promptOf = (call) => call.body.messages.map(({ content }) => content);

/** The upstream calls that carried `text`. */
export const callsWith = (text) => upstream.calls.filter((call) => promptOf(call).includes(text));

export const hungUp = (call) => until(() => call.response.destroyed);

/** A person at `page`. */
export function personAt(page) {
  const tab = {
    page,
    box: page.getByLabel('Message'),
    see: (text) => page.getByText(text).waitFor(),
    log: () => page.locator('#log p').allTextContents(),
    press: (name) => page.getByRole('button', { name }).click(),
    idle: () => page.locator('#send:enabled').waitFor(),
    async submitLogin({ name, password }) {
      await page.getByLabel('Name').fill(name);
      await page.getByLabel('Password').fill(password);
      await page.keyboard.press('Enter');
    },
    async logIn(user) {
      await tab.submitLogin(user);
      await tab.box.waitFor();
      return tab;
    },
    async logOut() {
      await tab.press('Log out');
      await page.waitForURL('**/login.html');
    },
    async send(text) {
      await tab.box.fill(text);
      await tab.press('Send');
    },
    /** Resolves to the upstream call that `text` makes. */
    async ask(text) {
      const call = upstream.nextCall();
      await tab.send(text);
      return call;
    },
    /** Ends `call` with `text`, and waits until the page takes the next message. */
    async answer(call, text) {
      call.send(text);
      call.finish();
      await tab.see(text);
      await tab.idle();
    },
    /** Another tab of the same browser. */
    async openTab(path) {
      const other = await page.context().newPage();
      await other.goto(origin + path);
      return personAt(other);
    },
  };
  return tab;
}

/** A new browser at the login page. */
export const openLogin = async (t, { url = origin, ...options } = {}) =>
  personAt(await openPage(t, url, options));

/** A new browser in which `user` has logged in. */
export const openChat = async (t, user, options) => (await openLogin(t, options)).logIn(user);
