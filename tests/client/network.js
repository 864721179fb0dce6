// An unreliable network between a client and a real relay, and the places where clients run.
import { after, before } from 'node:test';
import * as library from 'inbrowser/client';
import { serve } from '../support/loopback.js';
import { openPage, serveFile } from '../support/page.js';
import { piece, startRelay, startUpstream } from '../support/relay.js';

export const RELAYS = ['native', 'js'];
export const USAGE = { kind: 'usage', usage: { promptTokens: 5, outputTokens: 1 }, finishReason: 'stop' };
export const text = (text) => ({ kind: 'text', text });

/** The events of `scripted({count})`. */
export const answerOf = (count) => [...Array.from({ length: count }, (_, n) => text(piece(n))), USAGE];

/** A relay and its upstream for the current suite. */
export function useRelay(kind, options) {
  const running = {};
  before(async () => {
    running.upstream = await startUpstream();
    running.relay = await startRelay(kind, { upstream: running.upstream, ...options });
  });
  after(async () => {
    await running.relay.stop();
    running.upstream.close();
  });
  return running;
}

/**
 * Serves `files` and the package, and passes `/api/` on to `relay`. `fault(request)` may give
 * `{status, body?}` to answer in its place, `{hold}`, a promise to wait for first, `{lose: true}` to drop the
 * answer, or `{cutAfter}`, a number of bytes. `freeze()` silences the open streams for good.
 */
export async function startNetwork(t, relay, fault = () => {}, files = {}) {
  let epoch = 0;
  const network = await serve(t, async (response, request) => {
    if (!request.url.startsWith('/api/')) return serveFile(response, request, files);
    const { status, body = '<h1>Bad gateway</h1>', hold, lose, cutAfter = Infinity } = fault(request) ?? {};
    if (status) return response.writeHead(status).end(body);
    await hold;
    const opened = epoch;
    try {
      const answer = await forward(relay, request, response);
      if (lose) return response.destroy();
      response.writeHead(answer.status, { 'content-type': answer.headers.get('content-type') ?? '' });
      response.flushHeaders();
      let sent = 0;
      for await (const bytes of answer.body ?? []) {
        if (opened !== epoch) return;
        const part = bytes.subarray(0, cutAfter - sent);
        sent += bytes.length;
        if (sent >= cutAfter) return response.write(part, () => response.destroy());
        response.write(part);
      }
      response.end();
    } catch {
      response.destroy();
    }
  });
  const seen = (method) =>
    network.requests.filter((it) => it.method === method && it.url.startsWith('/api/'));
  return { ...network, startUrl: `${network.url}/api/inference/job`, seen, freeze: () => epoch++ };
}

function forward(relay, { method, url, headers, body }, response) {
  const passed = ['authorization', 'content-type', 'idempotency-key', 'last-event-id'];
  const gone = new AbortController();
  response.on('close', () => gone.abort());
  return fetch(relay.origin + url, {
    method,
    headers: Object.entries(headers).filter(([name]) => passed.includes(name)),
    body: JSON.stringify(body),
    signal: gone.signal,
  });
}

const inBrowser = (scope) => (scenario, argument) =>
  scope.evaluate(
    `import('/pkg/dist/client.js').then((it) => (${scenario})(it, ${JSON.stringify(argument)}))`,
  );

/** Each resolves to `run(scenario, argument)`, which calls `scenario(library, argument)` there. */
export const runtimes = {
  node: async () => (scenario, argument) => scenario(library, argument),
  page: async (t, network) => inBrowser(await openPage(t, network.url)),
  async worker(t, network) {
    const page = await openPage(t, network.url);
    const start = () => {
      globalThis.worker = new Worker('/pkg/dist/client.js', { type: 'module' });
    };
    return inBrowser((await Promise.all([page.waitForEvent('worker'), page.evaluate(start)]))[0]);
  },
};
