import { createResumableClient } from 'inbrowser/client';

const client = createResumableClient({ startUrl: '/api/inference/job' });

/** @type {{ messages: import('inbrowser').ModelMessage[], jobId?: string }} What a reload keeps. */
const chat = JSON.parse(sessionStorage.getItem('chat-v1') ?? '{ "messages": [] }');
const save = () => sessionStorage.setItem('chat-v1', JSON.stringify(chat));

const byId = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {import('inbrowser').ModelMessage} message */
function show({ role, text }) {
  const line = Object.assign(document.createElement('p'), { className: role, textContent: text });
  return byId('log').appendChild(line);
}

/**
 * Returns an unanswered message to the box. In the history, one that is too long would fail every turn.
 * @param {Element} emptyAnswer
 */
function takeBack(emptyAnswer) {
  const text = chat.messages.pop()?.text ?? '';
  byId('message').value ||= text;
  emptyAnswer.previousElementSibling?.remove();
  emptyAnswer.remove();
}

/** @param {import('inbrowser/client').JobStream} job */
async function read(job) {
  const line = show({ role: 'assistant', text: '' });
  byId('error').textContent = '';
  byId('send').disabled = true;
  // A job that did not start has no id, and its error arrives in the loop.
  chat.jobId = await job.jobId.catch(() => undefined);
  save();
  byId('stop').disabled = false;

  for await (const event of job) {
    if (event.kind === 'text') line.append(event.text);
    if (event.kind !== 'error' || event.code === 'cancelled') continue;
    byId('error').textContent = event.message;
    if (event.code === 'unauthorized') return location.assign('/login.html');
  }
  // The job is still there, and the next load of this page resumes it.
  if (chat.jobId && !job.over) return byId('error').append(' Reload to go on.');
  if (line.textContent) chat.messages.push({ role: 'assistant', text: line.textContent });
  else takeBack(line);
  chat.jobId = undefined;
  save();
  byId('send').disabled = false;
  byId('stop').disabled = true;
}

byId('ask').addEventListener('submit', (event) => {
  event.preventDefault();
  /** @type {import('inbrowser').ModelMessage} */
  const message = { role: 'user', text: byId('message').value };
  byId('message').value = '';
  chat.messages.push(message);
  show(message);
  read(client.stream({ provider: 'chat', model: 'default', messages: chat.messages }));
});
byId('stop').addEventListener('click', () => {
  if (chat.jobId) client.cancel(chat.jobId).catch((error) => (byId('error').textContent = error.message));
});
byId('logout').addEventListener('submit', () => sessionStorage.clear());

for (const message of chat.messages) show(message);
if (chat.jobId) read(client.resume(chat.jobId));
