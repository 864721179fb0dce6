// `inbrowser/adapters/express`
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { JobOptions, Relay } from '../relay.ts';

/** What the handlers read of Express's request. */
export type ExpressRequest = IncomingMessage & {
  params?: Record<string, unknown>;
  body?: unknown;
  originalUrl?: string;
  protocol?: string;
};

/** A route handler for Express 4 or 5. */
export type ExpressHandler = (
  req: ExpressRequest,
  res: ServerResponse,
  next: (error: unknown) => void,
) => void;

/** How the routes are laid out, and which pages may call them. */
export interface ExpressHandlerOptions {
  /** The route parameter that holds the job's id. Default: `id`. */
  jobIdParam?: string;
  /**
   * Lets pages of other origins call: any with `true`, but without cookies; or those listed, with.
   * Mount the handlers with `app.all`, so that they get the preflights.
   */
  cors?: boolean | readonly string[];
}

/** Handlers for the relay's three routes, with or without a body parser in front. */
export function createExpressHandlers(
  relay: Relay,
  { jobIdParam = 'id', cors = false }: ExpressHandlerOptions = {},
): Record<'start' | 'stream' | 'cancel', ExpressHandler> {
  const handler =
    (method: string, handle: (request: Request, job: JobOptions) => Promise<Response>): ExpressHandler =>
    (req, res, next) => {
      allowOrigin(req, res, cors);
      // Under `app.all`, a link that is merely followed must not cancel a job.
      if (req.method !== method)
        return void res.writeHead(req.method === 'OPTIONS' ? 204 : 405, { allow: method }).end();
      const job = { jobId: String(req.params?.[jobIdParam] ?? ''), context: req };
      const answer = async () => send(await handle(toRequest(req), job), res);
      answer().catch(next);
    };
  return {
    start: handler('POST', (request, job) => relay.handleStart(request, job)),
    stream: handler('GET', (request, job) => relay.handleStream(request, job)),
    cancel: handler('DELETE', (request, job) => relay.handleCancel(request, job)),
  };
}

function allowOrigin(req: IncomingMessage, res: ServerResponse, cors: boolean | readonly string[]): void {
  if (!cors) return;
  const { origin = '', 'access-control-request-headers': asked = '' } = req.headers;
  res.appendHeader('vary', 'origin, access-control-request-headers');
  if (cors !== true && ![cors].flat().includes(origin)) return;
  res.setHeader('access-control-allow-origin', cors === true ? '*' : origin);
  if (cors !== true) res.setHeader('access-control-allow-credentials', 'true');
  res.setHeader('access-control-expose-headers', 'retry-after');
  if (req.method !== 'OPTIONS') return;
  res.setHeader('access-control-allow-methods', 'GET, POST, DELETE');
  res.setHeader('access-control-allow-headers', asked);
  res.setHeader('access-control-max-age', 600);
}

function toRequest(req: ExpressRequest): Request {
  const { method, protocol = 'http', originalUrl: path = req.url } = req;
  const headers = Object.entries(req.headers)
    .filter(([name]) => !name.startsWith(':'))
    .map(([name, value]): [string, string] => [name, String(value)]);
  const origin = `${protocol}://${req.headers.host ?? req.headers[':authority']}`;
  const url = new URL(path ?? '/', URL.canParse(origin) ? origin : 'http://localhost');
  const init = { method, headers, body: method === 'POST' ? bodyOf(req) : null, duplex: 'half' };
  return new Request(url, init);
}

function bodyOf(req: ExpressRequest): BodyInit {
  if (req.readableEnded) {
    const raw = typeof req.body === 'string' || req.body instanceof Uint8Array;
    return raw ? (req.body as BodyInit) : JSON.stringify(req.body ?? null);
  }
  const chunks = req[Symbol.asyncIterator]();
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await chunks.next();
        return done ? controller.close() : controller.enqueue(value);
      },
    },
    { highWaterMark: 0 },
  );
}

async function send(response: Response, res: ServerResponse): Promise<void> {
  res.statusCode = response.status;
  for (const [name, value] of response.headers) res.setHeader(name, value);
  // The rest of the body stays unread, so the connection can carry no other request.
  if (!res.req.complete && res.req.method === 'POST') res.setHeader('connection', 'close');
  // A stream's headers go out at once. Any other's go in one write with its body.
  if (!response.headers.has('content-length')) res.flushHeaders();

  const reader = response.body?.getReader();
  if (!reader) return void res.end();
  let resume = (): void => {};
  const hangUp = (): void => {
    reader.cancel().catch(() => {});
    resume();
  };
  res.on('drain', () => resume()).once('close', hangUp);
  if (res.destroyed) hangUp();
  // The body fails when its reader has stalled, which is while the loop below waits to write.
  reader.closed.catch(() => res.destroy());
  const next = () => reader.read().catch(() => ({ done: true }) as const);
  for (let read = await next(); !read.done; read = await next()) {
    if (!res.write(read.value) && !res.destroyed) await new Promise<void>((drained) => (resume = drained));
  }
  res.end();
}
