// `createRelay` behind node:http, set up as relay.js sets up the binary.
import { createHmac } from 'node:crypto';
import { createServer } from 'node:http';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { ollamaModelClient } from 'inbrowser/providers/ollama';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRedisJobStore, createRelay } from 'inbrowser/relay';

const {
  port,
  upstream,
  store = 'memory',
  redisClient,
  limits,
  auth,
  corsOrigins,
} = JSON.parse(process.argv[2]);

async function connect() {
  const url = store.replace('+cluster', '');
  const quiet = (client) => client.on('error', () => {});
  if (redisClient === 'ioredis') {
    const { Cluster, Redis } = await import('ioredis');
    return quiet(url === store ? new Redis(url) : new Cluster([url]));
  }
  const { createClient, createCluster } = await import('redis');
  return quiet(url === store ? createClient({ url }) : createCluster({ rootNodes: [{ url }] })).connect();
}

function authorize(request) {
  const [header, payload, signature] = (request.headers.get('authorization') ?? '').slice(7).split('.');
  const mac = createHmac('sha256', process.env.JWT_SECRET).update(`${header}.${payload}`);
  if (signature !== mac.digest('base64url')) return null;
  const { sub, exp } = JSON.parse(Buffer.from(payload, 'base64url'));
  return exp > Date.now() / 1000 ? sub : null;
}

const factory = (options) => openaiCompatModelClient({ ...options, baseUrl: `${upstream}/v1` });
const relay = createRelay({
  store: store === 'memory' ? createMemoryJobStore() : createRedisJobStore(await connect()),
  providers: {
    mock: { factory, keyless: true },
    byok: factory,
    managed: factory,
    picky: { factory, keyless: true, models: ['small'] },
    ollama: { factory: ollamaModelClient, allowedUrls: [upstream] },
  },
  apiKeys: { managed: process.env.SERVER_KEY },
  ...(auth ? { authorize } : { allowAnonymous: true }),
  allowedHosts: [],
  limits,
  logger: console,
});

// The adapter only converts here: `fetch` does the routing.
const route = (request) => relay.fetch(request);
const { start, stream, cancel } = createExpressHandlers(
  { handleStart: route, handleStream: route, handleCancel: route },
  { cors: corsOrigins },
);
const server = createServer((req, res) => {
  const handler = { POST: start, DELETE: cancel }[req.method] ?? stream;
  handler(req, res, (error) => res.destroy(error));
});
// The first request loads the wasm and starts the sweeps.
await relay.fetch(new Request('http://localhost/'));
server.listen({ port, host: '127.0.0.1', backlog: 4096 }, () => console.log(`Listening on ${port}`));
process.on('SIGTERM', async () => {
  await relay.stop();
  server.close(() => process.exit());
  setInterval(() => server.closeIdleConnections(), 20);
});
