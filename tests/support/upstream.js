// An OpenAI-style upstream on loopback, for relays to call.
import { EventEmitter, once } from 'node:events';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from '../../scripts/serve.ts';

/** The text of event `index` in a scripted answer. */
export const piece = (index, padding = 0) => `${index}é${'x'.repeat(padding)} `;

/**
 * A request whose answer is `count` pieces, `gapMs` apart, and then its usage. `tag` tells its
 * calls from others.
 */
export function scripted(script) {
  return { provider: 'mock', model: 'small', messages: [{ role: 'user', text: JSON.stringify(script) }] };
}

/** A request that the test answers by hand, through `nextCall`. */
export const byHand = scripted({});

/**
 * `calls` lists every call: `{body, key, script, response, send(text), finish(), closed}`.
 * `nextCall()` resolves to the first one after it is called.
 */
export async function startUpstream() {
  const calls = [];
  const arrivals = new EventEmitter();
  const server = await listen(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    const write = (chunk) => {
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'text/event-stream' });
      return response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    };
    const prompt = body.messages.at(-1).content;
    const call = {
      body,
      key: request.headers.authorization?.replace('Bearer ', ''),
      script: prompt.startsWith('{') ? JSON.parse(prompt) : {},
      response,
      closed: once(response, 'close'),
      send: (content) => write({ choices: [{ index: 0, delta: { content } }] }),
      finish() {
        const usage = { prompt_tokens: 5, completion_tokens: 1 };
        write({ choices: [{ index: 0, delta: {}, finish_reason: 'stop' }], usage });
        response.end('data: [DONE]\n\n');
      },
    };
    calls.push(call);
    arrivals.emit('call', call);
    if (call.script.count !== undefined) await play(call);
  });
  return { ...server, calls, nextCall: async () => (await once(arrivals, 'call'))[0] };
}

async function play({ script: { count, gapMs, padding }, response, send, finish }) {
  let resume = () => {};
  response.on('drain', () => resume()).on('close', () => resume());
  for (let index = 0; index < count && !response.destroyed; index++) {
    if (!send(piece(index, padding))) await new Promise((drained) => (resume = drained));
    if (gapMs) await sleep(gapMs);
  }
  finish();
}
