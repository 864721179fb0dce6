// A chat for people who log in. The API key stays on this server.
import { fileURLToPath } from 'node:url';
import express from 'express';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { loginOf, loginRoutes } from './logins.js';

const { BASE_URL, API_KEY, MODEL, USERS, PORT = '3000' } = process.env;
if (!BASE_URL || !API_KEY || !MODEL || !USERS) {
  console.error('Set BASE_URL, API_KEY, MODEL and USERS, as README.md shows.');
  process.exit(1);
}

const relay = createRelay({
  store: createMemoryJobStore(),
  // The server chooses the model, whichever one the page names.
  providers: { chat: ({ apiKey }) => openaiCompatModelClient({ apiKey, model: MODEL, baseUrl: BASE_URL }) },
  apiKeys: { chat: API_KEY },
  authorize(_request, /** @type {express.Request} */ req) {
    // Tabs share the cookie, so it may by now belong to someone other than the owner of this tab's chat.
    const [user, owner] = [loginOf(req)?.user, req.get('chat-owner')];
    return owner && owner !== encodeURIComponent(user ?? '') ? null : user;
  },
  limits: { maxOutputTokens: 1024 },
});

/** @type {(req: express.Request, jobId: string) => void} */
function cancelAtLogout(req, jobId) {
  const login = loginOf(req);
  if (!login || login.jobs.has(jobId)) return;
  login.jobs.add(jobId);
  const request = new Request('http://localhost', { method: 'DELETE' });
  login.ended.then(() => relay.handleCancel(request, { jobId, context: req }));
}

// A login's jobs are those that it starts, and those that it picks up from a login that ran out.
const { start, stream, cancel } = createExpressHandlers({
  ...relay,
  async handleStart(request, /** @type {{ context: express.Request }} */ call) {
    const response = await relay.handleStart(request, call);
    if (response.ok) cancelAtLogout(call.context, (await response.clone().json()).jobId);
    return response;
  },
  async handleStream(request, /** @type {{ context: express.Request, jobId: string }} */ call) {
    const response = await relay.handleStream(request, call);
    if (response.ok) cancelAtLogout(call.context, call.jobId);
    return response;
  },
});

const app = express();
app.use(loginRoutes(new Map(Object.entries(JSON.parse(USERS)))));
app.get('/', (req, res, next) => (loginOf(req) ? next() : res.redirect('/login.html')));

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
