// What the servers of the demo, the tests and the benchmarks have in common.
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';

/** The headers that give a page threads. */
export const ISOLATED = {
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-embedder-policy': 'require-corp',
} as const;

export interface Listening {
  origin: string;
  /** Ends the server and its connections. */
  close(): void;
}

/** Serves `answer`, such as an Express app, on loopback, with `headers` on every response. */
export async function listen(
  answer: RequestListener,
  { headers = {}, port = 0 }: { headers?: Record<string, string>; port?: number } = {},
): Promise<Listening> {
  const server = createServer((request, response) => {
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    answer(request, response);
  });
  // The relay's tests open a thousand connections at once.
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { origin, close: () => server.close().closeAllConnections() };
}
