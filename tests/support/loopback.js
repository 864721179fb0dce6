// A small server for tests that script the other end of a connection.
import { text } from 'node:stream/consumers';
import { listen } from '../../scripts/serve.ts';

/**
 * Serves `answer(response, request)` on loopback until test `t` ends. `requests` records each
 * `{method, url, headers, body, closed}`, with `body` parsed.
 */
export async function serve(t, answer) {
  const requests = [];
  const { origin, close } = await listen(async (incoming, response) => {
    const { method, url, headers } = incoming;
    const body = await text(incoming).catch(() => '');
    const request = { method, url, headers, body: body ? JSON.parse(body) : undefined, closed: false };
    requests.push(request);
    response.on('close', () => {
      request.closed = true;
    });
    await answer(response, request, requests.length - 1);
  });
  t.after(close);
  return { url: origin, requests, close };
}

/** All of an async iterable. */
export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** The joined text of the events of one kind. */
export function textOf(events, kind = 'text') {
  return events.map((event) => (event.kind === kind ? event.text : '')).join('');
}
