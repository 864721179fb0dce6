import { createIdempotencyKey, createResumableClient } from 'inbrowser/client';
import { chat, leave, save, user } from './owner.js';

const client = createResumableClient({
  startUrl: '/api/inference/job',
  headers: { 'chat-owner': encodeURIComponent(user) },
  onCancelError: ({ message }) => (error.textContent = message),
});

const [log, error, form, box, send, stop] = ['log', 'error', 'ask', 'message', 'send', 'stop'].map(
  (id) => /** @type {HTMLInputElement} */ (document.getElementById(id)),
);

/** @param {import('inbrowser').ModelMessage} message */
function show({ role, text }) {
  return log.appendChild(Object.assign(document.createElement('p'), { className: role, textContent: text }));
}

/** @param {Partial<import('./owner.js').Chat>} change */
function update(change) {
  Object.assign(chat, change);
  save();
}

/** @type {import('inbrowser/client').JobStream | undefined} */
let job;

/**
 * Reads the last message's job from its start, and resolves to whether that is the end of it.
 * @param {Element} line
 */
async function read(line) {
  // The key is saved before the start, so every later attempt finds the same job.
  update({ key: chat.key ?? createIdempotencyKey() });
  const request = { provider: 'chat', model: 'default', messages: chat.messages, idempotencyKey: chat.key };
  job = chat.jobId ? client.resume(chat.jobId) : client.stream(request);
  if (chat.stopped) job.cancel();
  // A job that did not start has no id, and its error arrives in the loop.
  update({ jobId: await job.jobId.catch(() => undefined) });
  error.textContent = '';

  let text = '';
  for await (const event of job) {
    if (event.kind === 'text') text += event.text;
    if (text.length > (chat.answer ?? '').length) {
      line.textContent = text;
      update({ answer: text });
    }
    if (event.kind !== 'error' || event.code === 'cancelled') continue;
    error.textContent = event.message;
    if (event.status === 401) leave();
    else if (event.retryable === false) {
      // Perhaps a proxy has refused, and not the relay. The job may then be running.
      job.cancel();
      return true;
    }
  }
  return job.over;
}

/** Gets the answer to the last message, however long the server is out of reach. */
async function answer() {
  const line = show({ role: 'assistant', text: chat.answer ?? '' });
  [send.disabled, stop.disabled] = [true, false];
  while (!(await read(line))) await new Promise((retry) => setTimeout(retry, 2000));

  if (chat.answer) chat.messages.push({ role: 'assistant', text: chat.answer });
  else {
    // The message goes back to the box. In the history, one that is too long would fail every turn.
    box.value = [chat.messages.pop()?.text, box.value].filter(Boolean).join(' ');
    line.previousElementSibling?.remove();
    line.remove();
  }
  update({ draft: box.value, key: undefined, jobId: undefined, answer: undefined, stopped: false });
  [send.disabled, stop.disabled] = [false, true];
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  /** @type {import('inbrowser').ModelMessage} */
  const message = { role: 'user', text: box.value };
  update({ messages: [...chat.messages, message], draft: '' });
  box.value = '';
  show(message);
  answer();
});
box.addEventListener('input', () => update({ draft: box.value }));
stop.addEventListener('click', () => {
  update({ stopped: true });
  job?.cancel();
});

box.value = chat.draft ?? '';
for (const message of chat.messages) show(message);
if (chat.messages.at(-1)?.role === 'user') answer();
