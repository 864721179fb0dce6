import type { ModelEvent } from '../contract.ts';
import { relayWasm } from './core.ts';

/** The first frame of a stream, which makes proxies pass the headers on. */
export const SSE_STREAM_OPEN = ': stream-open\n\n';

/** The frame that says that a job is over. */
export const SSE_DONE_LINE = 'data: [DONE]\n\n';

/** The frame for one event, with its offset as the `id` if one is given. */
export function encodeSseEvent(event: ModelEvent, id?: number): string {
  return `${id === undefined ? '' : `id: ${id}\n`}data: ${JSON.stringify(event)}\n\n`;
}

/** The `data` of each whole event in an SSE body, `[DONE]` included. Leaving the loop cancels the body. */
export async function* readSseDataLines(body: ReadableStream<Uint8Array> | null): AsyncGenerator<string> {
  if (!body) return;
  const parser = new (await relayWasm()).SseParser();
  const reader = body.getReader();
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      yield* parser.push(read.value);
    }
  } finally {
    parser.free();
    await reader.cancel().catch(() => {});
  }
}
