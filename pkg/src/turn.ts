// The two ends of a turn that runs in wasm: its request going in, and its events coming out.
import type { ErrorCode, ModelEvent } from './contract.ts';
import { type EventPull, iterateEvents } from './events.ts';

/** The events of a stream that is still being opened. If opening fails, that is the only event. */
export function modelEvents(opening: Promise<EventPull>): AsyncIterableIterator<ModelEvent> {
  return iterateEvents<ModelEvent, ErrorCode>(opening, ({ message, code = 'bad_request' }) => ({
    kind: 'error',
    message,
    code,
  }));
}

/**
 * `request` as JSON, taken now: the caller may change it while the wasm loads. Half an emoji, as
 * `slice` leaves it, is no valid JSON to most servers, so it becomes U+FFFD.
 */
export function snapshot(request: unknown): string {
  const mend = (_: string, value: unknown): unknown =>
    typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\ufffd') : value;
  try {
    return JSON.stringify(request ?? {}, mend);
  } catch (cause) {
    throw Object.assign(new Error(`Make the request plain JSON. ${cause}`), { code: 'bad_request' });
  }
}
