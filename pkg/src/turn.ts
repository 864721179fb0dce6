// The two ends of a turn that runs in wasm: its request going in, and its events coming out.
import type { ModelEvent } from './contract.ts';
import { codedError } from './error.ts';
import { type EventPull, iterateEvents } from './events.ts';

/** The events of a stream that is still being opened. If opening fails, that is the only event. */
export function modelEvents(opening: Promise<EventPull>): AsyncIterableIterator<ModelEvent> {
  return iterateEvents<ModelEvent>(opening, ({ message, code = 'bad_request' }) => ({
    kind: 'error',
    message,
    code,
  }));
}

/** `request` as JSON, taken now: the caller may change it while the wasm loads. */
export function snapshot(request: unknown): string {
  let field = '';
  function mend(this: unknown, key: string, value: unknown): unknown {
    if (key === 'tools' || key === 'responseFormat' || this === request) field = key;
    // As `null`, NaN would pass for a setting that was left out.
    if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
    // Half an emoji, as `slice` leaves it, is no valid JSON to most servers.
    return typeof value === 'string' ? value.replace(/\p{Surrogate}/gu, '\ufffd') : value;
  }
  try {
    return JSON.stringify(request ?? {}, mend);
  } catch (cause) {
    throw codedError('bad_request', `Make \`${field}\` plain JSON. ${cause}`);
  }
}
