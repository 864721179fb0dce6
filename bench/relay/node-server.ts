// The contestants that run on Node: `node-server NAME PORT STORE [UPSTREAM]`. All use node:http and one source.
import { randomUUID } from 'node:crypto';
import { createServer, type RequestListener, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import type { ModelEvent, ModelRequest } from 'inbrowser';
import { type Plan, paced } from './source.ts';

const [name = '', port, store = '', baseUrl] = process.argv.slice(2);

const planOf = ({ messages }: ModelRequest): Plan => JSON.parse(messages[0]?.text ?? '');
const frame = (event: ModelEvent): string => `data: ${JSON.stringify(event)}\n\n`;
const jobIdOf = (url = ''): string => url.split('/').at(-2) ?? '';

async function connectRedis() {
  return (await import('redis')).createClient({ url: store }).connect();
}

/** The relay's two routes, for a peer. `start` may name a stream URL of the peer's own. */
function routes(
  start: (id: string, plan: Plan) => Promise<unknown>,
  stream: (id: string, res: ServerResponse) => Promise<void>,
): RequestListener {
  return async (req, res) => {
    if (req.method === 'GET') {
      res.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
      await stream(jobIdOf(req.url), res);
      return res.end();
    }
    const jobId = randomUUID();
    const streamUrl = await start(jobId, planOf((await json(req)) as ModelRequest));
    res.writeHead(201).end(JSON.stringify({ jobId, streamUrl }));
  };
}

async function inbrowser(): Promise<RequestListener> {
  const { createMemoryJobStore, createRedisJobStore, createRelay } = await import('inbrowser/relay');
  const { createExpressHandlers } = await import('inbrowser/adapters/express');
  const overHttp =
    baseUrl &&
    (await import('inbrowser/providers/openai-compat')).openaiCompatModelClient({ model: 'paced', baseUrl });
  const client = overHttp || {
    id: 'paced',
    supportsTools: false,
    chat: (request: ModelRequest) => paced(planOf(request)),
  };
  const relay = createRelay({
    store: store.startsWith('redis:') ? createRedisJobStore(await connectRedis()) : createMemoryJobStore(),
    providers: { paced: { factory: () => client, keyless: true } },
    limits: JSON.parse(process.env.LIMITS ?? '{}'),
  });
  const { start, stream } = createExpressHandlers(relay);
  return (req, res) => {
    const routed = Object.assign(req, { params: { id: jobIdOf(req.url) } });
    (req.method === 'GET' ? stream : start)(routed, res, console.error);
  };
}

async function resumableStream(throughRedis: boolean): Promise<RequestListener> {
  const { createResumableStreamContext } = await import('resumable-stream');
  const [publisher, subscriber] = [await connectRedis(), await connectRedis()];
  const context = createResumableStreamContext({ waitUntil: null, publisher, subscriber });
  const own = new Map<string, ReadableStream<string> | null>();
  const source = (events: AsyncIterator<ModelEvent>) =>
    new ReadableStream<string>({
      async pull(controller) {
        const { done, value } = await events.next();
        return done ? controller.close() : controller.enqueue(frame(value));
      },
    });
  return routes(
    async (id, plan) => {
      const stream = await context.createNewResumableStream(id, () => source(paced(plan)));
      // Cancelled, it would build an exception for each chunk. Unread, it only queues them.
      if (!throughRedis) own.set(id, stream);
    },
    async (id, res) => {
      const reader = (own.get(id) ?? (await context.resumeExistingStream(id)))?.getReader();
      for (let read = await reader?.read(); read && !read.done; read = await reader?.read())
        res.write(read.value);
    },
  );
}

async function durableStreams(): Promise<RequestListener> {
  const { DurableStreamTestServer } = await import('@durable-streams/server');
  const server = new DurableStreamTestServer({ port: 0, dataDir: store, compression: false });
  const origin = await server.start();
  const produce = async (path: string, plan: Plan): Promise<void> => {
    for await (const event of paced(plan))
      await server.store.append(path, Buffer.from(JSON.stringify(event)));
  };
  const start = async (id: string, plan: Plan): Promise<string> => {
    await server.store.create(`/${id}`, { contentType: 'application/json' });
    produce(`/${id}`, plan);
    return `${origin}/${id}?offset=-1&live=sse`;
  };
  return routes(start, async () => {});
}

async function bare(): Promise<RequestListener> {
  const plans = new Map<string, Plan>();
  return routes(
    async (id, plan) => void plans.set(id, plan),
    async (id, res) => {
      for await (const event of paced(plans.get(id) as Plan)) res.write(frame(event));
    },
  );
}

const servers: Record<string, () => Promise<RequestListener>> = {
  inbrowser,
  'resumable-stream': () => resumableStream(true),
  'resumable-stream-own': () => resumableStream(false),
  'durable-streams': durableStreams,
  bare,
};
createServer(await servers[name]?.()).listen(Number(port), '127.0.0.1', () =>
  console.log('Listening on', port),
);
