// A chat for people who log in. The API key stays on this server.
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import cookieSession from 'cookie-session';
import express from 'express';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';

const { BASE_URL, API_KEY, MODEL, USERS, PORT = '3000' } = process.env;
if (!BASE_URL || !API_KEY || !MODEL || !USERS) {
  console.error('Set BASE_URL, API_KEY, MODEL and USERS, as README.md shows.');
  process.exit(1);
}

/** @type {Map<string, string>} Name → password. A real app has a database of password hashes. */
const passwords = new Map(Object.entries(JSON.parse(USERS)));

/** @type {(name: string, password: string) => boolean} */
function isPassword(name, password) {
  const digest = (/** @type {string} */ text) => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(password), digest(passwords.get(name) ?? '')) && passwords.has(name);
}

const relay = createRelay({
  store: createMemoryJobStore(),
  // The server chooses the model, whichever one the page names.
  providers: { chat: ({ apiKey }) => openaiCompatModelClient({ apiKey, model: MODEL, baseUrl: BASE_URL }) },
  apiKeys: { chat: API_KEY },
  authorize: (_request, /** @type {express.Request} */ req) => req.session?.user,
  limits: { maxOutputTokens: 1024 },
});
const { start, stream, cancel } = createExpressHandlers(relay);

const app = express();
// A new secret logs everyone out at a restart, when the memory store forgets its jobs too.
app.use(cookieSession({ secret: randomBytes(32).toString('hex'), sameSite: 'strict' }));

app.post('/login', express.urlencoded(), (req, res) => {
  const { name = '', password = '' } = req.body ?? {};
  if (!isPassword(String(name), String(password))) return res.redirect(303, '/login.html#wrong');
  req.session = { user: name };
  res.redirect(303, '/');
});
app.post('/logout', (req, res) => {
  req.session = null;
  res.redirect(303, '/login.html');
});
app.get('/', (req, res, next) => (req.session?.user ? next() : res.redirect('/login.html')));

app.all('/api/inference/job', start);
app.all('/api/inference/job/:id/stream', stream);
app.all('/api/inference/job/:id', cancel);

app.use(express.static(fileURLToPath(new URL('public', import.meta.url))));
app.use(
  '/vendor',
  express.static(fileURLToPath(new URL('node_modules/inbrowser/pkg/dist', import.meta.url))),
);

app.listen(Number(PORT), '127.0.0.1', (error) => {
  if (error) throw error;
  console.log(`The chat is at http://127.0.0.1:${PORT}`);
});
