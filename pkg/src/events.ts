import type { CodedError } from './error.ts';

/** A Rust stream, as the wasm modules hand it out. Freeing it stops the work behind it. */
export interface EventPull {
  next(): Promise<unknown>;
  free(): void;
}

/**
 * An async iterator over a stream that is still being opened. If opening fails, `toEvent` makes the
 * only event. Unlike a generator's, its `return` takes effect while a `next` is pending. It then waits
 * for `onLeave`.
 */
export function iterateEvents<Event>(
  opening: Promise<EventPull>,
  toEvent: (error: CodedError) => Event,
  onLeave?: () => Promise<unknown>,
): AsyncIterableIterator<Event> {
  const opened = opening.catch((error: CodedError): EventPull => {
    const events = [toEvent(error)];
    return { next: async () => events.pop(), free() {} };
  });
  let freed = false;
  const finish = async (): Promise<IteratorReturnResult<undefined>> => {
    const pull = await opened;
    if (!freed) pull.free();
    freed = true;
    return { done: true, value: undefined };
  };
  return {
    async next() {
      const pull = await opened;
      const value = freed ? undefined : ((await pull.next()) as Event | undefined);
      return value === undefined ? finish() : { done: false, value };
    },
    return: () => finish().finally(onLeave),
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
