// Whose chat this tab holds. The chat is shown and saved only for as long as that person is logged in.

/**
 * @typedef {object} Chat What a reload keeps.
 * @property {import('inbrowser').ModelMessage[]} messages If the last is the user's, it is being answered.
 * @property {string} [draft] What is in the box.
 * @property {string} [key] The idempotency key of the message that is being answered.
 * @property {string} [jobId] Its job, once the server has named it.
 * @property {string} [answer] Its answer so far.
 * @property {boolean} [stopped] Whether Stop was pressed for it.
 */

/** @type {{ user: string }} */
export const { user } = await (await fetch('/me')).json();

const [main] = document.getElementsByTagName('main');
// An earlier version kept one chat for the tab, with its owner's name under `user`.
const name = sessionStorage.getItem('user') === user ? 'chat-v1' : `chat-v1:${user}`;

/** @type {Chat} */
export const chat = JSON.parse(sessionStorage.getItem(name) ?? '{ "messages": [] }');

export function save() {
  try {
    if (main.isConnected) sessionStorage.setItem(name, JSON.stringify(chat));
  } catch (error) {
    console.warn('The storage is full, so a reload will lose the end of this chat.', error);
  }
}

/** Closes the chat, and opens the one of whoever is logged in now, or else the login page. */
export function leave() {
  main.remove();
  location.replace('/');
}

function forget() {
  main.remove();
  sessionStorage.removeItem(name);
}

// Tabs share the login, so each tells the others who has it: a name, or null at a logout.
const tabs = new BroadcastChannel('login');
tabs.addEventListener('message', ({ data }) => {
  if (data === null) {
    forget();
    location.replace('/login.html');
  } else if (data !== user) leave();
});
document.getElementById('logout')?.addEventListener('submit', () => {
  forget();
  tabs.postMessage(null);
});

// The Back button can bring this page back just as it was left, without asking the server.
addEventListener('pagehide', () => main.remove());
addEventListener('pageshow', ({ persisted }) => persisted && leave());

if (user) {
  tabs.postMessage(user);
  main.hidden = false;
} else location.replace('/login.html');
