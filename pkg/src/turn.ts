// The two ends of a turn that runs in wasm: its request going in, and its events coming out.
import type { ModelEvent } from './contract.ts';
import { codedError } from './error.ts';
import { type EventPull, iterateEvents } from './events.ts';

/** The events of a stream that is still being opened. If opening fails, that is the only event. */
export function modelEvents(
  opening: Promise<EventPull>,
  onLeave?: () => Promise<unknown>,
): AsyncIterableIterator<ModelEvent> {
  return iterateEvents<ModelEvent>(
    opening,
    ({ message, code = 'bad_request' }) => ({ kind: 'error', message, code }),
    onLeave,
  );
}

/**
 * `request` as JSON, taken now: the caller may change it while the wasm loads. Text past `maxChars`
 * is refused before it is copied.
 */
export function snapshot(request: unknown, maxChars = Infinity): string {
  let [field, chars] = ['', 0];
  function mend(this: unknown, key: string, value: unknown): unknown {
    if (key === 'tools' || key === 'responseFormat' || this === request) field = key;
    // As `null`, NaN would pass for a setting that was left out.
    if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
    if (typeof value !== 'string') return value;
    chars += value.length;
    // Half an emoji, as `slice` leaves it, is no valid JSON to most servers.
    return chars > maxChars ? '' : value.replace(/\p{Surrogate}/gu, '\ufffd');
  }
  let json: string;
  try {
    json = JSON.stringify(request ?? {}, mend);
  } catch (cause) {
    throw codedError('bad_request', `Make \`${field}\` plain JSON. ${cause}`);
  }
  if (chars <= maxChars) return json;
  throw codedError('context_overflow', `Shorten the request: it has ${chars} characters, over ${maxChars}.`);
}

/** `options` with a stand-in for each function, which JSON would drop before its name is checked. */
export function keepingNames(options: object | undefined): object {
  const entries = Object.entries(options ?? {});
  return Object.fromEntries(entries.map(([name, value]) => [name, typeof value === 'function' ? {} : value]));
}
