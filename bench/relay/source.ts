// Where every contestant's events come from. crates/relay/examples/paced.rs does the same in Rust.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { ModelEvent } from 'inbrowser';

/** A job's prompt: `count` events, `gapMs` apart, from `begin` on the clock of `now`. */
export interface Plan {
  begin: number;
  gapMs: number;
  count: number;
}

/** Each event holds this character once, so a reader can count events in any framing. */
export const MARK = '~';

const { timeOrigin } = performance;
export const now = (): number => timeOrigin + performance.now();

const textOf = (index: number): string => ` token${index}${MARK}`;

/** Each event when it is due, or at once if it is late. */
export async function* paced({ begin, gapMs, count }: Plan): AsyncGenerator<ModelEvent> {
  for (let index = 0; index < count; index++) {
    const wait = begin + index * gapMs - now();
    if (wait > 0) await new Promise((due) => setTimeout(due, Math.ceil(wait)));
    yield { kind: 'text', text: textOf(index) };
  }
  yield { kind: 'usage', usage: { promptTokens: 0, outputTokens: 0 } };
}

/** The same events from an OpenAI-style server. It is on bare sockets, to share a core with the readers. */
export async function startUpstream(): Promise<{ url: string; close(): void }> {
  const head = '"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"paced"';
  const frame = (choice: string): string => `data: {${head},"choices":[{"index":0,${choice}}]}\n\n`;
  const chunk = (text: string): string => `${text.length.toString(16)}\r\n${text}\r\n`;
  const server = createServer({ noDelay: true }, (socket) => {
    let request = '';
    socket
      .on('error', () => {})
      .on('data', async (bytes) => {
        // The plan comes early, and what follows it may be megabytes.
        request = request.slice(-1000) + bytes;
        const plan = request.match(/"\{\\"begin.*?\}"/)?.[0];
        if (!plan) return;
        request = '';
        socket.write(
          'HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n',
        );
        for await (const event of paced(JSON.parse(JSON.parse(plan)))) {
          if (socket.destroyed) return;
          if (event.kind === 'text') socket.write(chunk(frame(`"delta":{"content":"${event.text}"}`)));
        }
        socket.write(chunk(`${frame('"delta":{},"finish_reason":"stop"')}data: [DONE]\n\n`) + chunk(''));
      });
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, close: () => server.close() };
}
