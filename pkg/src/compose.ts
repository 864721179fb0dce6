// Clients that are made of other clients.
import { clientWasm } from './client-wasm.ts';
import type { ErrorCode, ModelClient, ModelEvent } from './contract.ts';
import { modelEvents } from './turn.ts';

/** The event that ends a failed turn. */
export type ModelErrorEvent = Extract<ModelEvent, { kind: 'error' }>;

/**
 * Tries a turn again after a `retryable` error that precedes all content, up to `maxAttempts`
 * (default 3) in all. It backs off, and waits as long as the upstream asks, up to a minute.
 */
export function withRetry(client: ModelClient, { maxAttempts }: { maxAttempts?: number } = {}): ModelClient {
  return {
    id: client.id,
    get supportsTools() {
      return client.supportsTools;
    },
    chat(request, signal) {
      const chat = (attempt: AbortSignal) => client.chat(request, attempt);
      return modelEvents(clientWasm().then((wasm) => wasm.retryChat(chat, maxAttempts, signal)));
    },
  };
}

const UNAVAILABLE: readonly (ErrorCode | undefined)[] = [
  'not_ready',
  'unreachable',
  'download_failed',
  'bad_model',
  'out_of_memory',
  'worker_failed',
  'wasm_unavailable',
  'crashed',
];

/** Which failures of the first client go to the second. */
export interface FallbackOptions {
  /**
   * Replaces the default test, which accepts a client that is not ready, is offline or failed to
   * load. It is never asked about `aborted` or `bad_request`.
   */
  when?(error: ModelErrorEvent): boolean;
}

/** Answers with `second` when `first` is unavailable before any content. */
export function withFallback(
  first: ModelClient,
  second: ModelClient,
  { when = ({ code }) => UNAVAILABLE.includes(code) }: FallbackOptions = {},
): ModelClient {
  const fallsBack = (event: ModelEvent): boolean => {
    if (event.kind !== 'error' || event.code === 'aborted' || event.code === 'bad_request') return false;
    try {
      return when(event);
    } catch {
      // A turn never throws, and in doubt the prompt stays where it is.
      return false;
    }
  };
  return {
    id: `${first.id}|${second.id}`,
    get supportsTools() {
      return first.supportsTools && second.supportsTools;
    },
    // This is not in Rust because it must work where WebAssembly cannot load.
    chat(request, signal) {
      const work = new AbortController();
      const stop = (): void => work.abort();
      async function* turn(): AsyncGenerator<ModelEvent> {
        if (signal?.aborted) stop();
        signal?.addEventListener('abort', stop, { signal: work.signal });
        try {
          let [begun, unavailable] = [false, false];
          for await (const event of first.chat(request, work.signal)) {
            unavailable = !begun && fallsBack(event);
            if (unavailable) break;
            begun = true;
            yield event;
          }
          if (unavailable) yield* second.chat(request, work.signal);
        } finally {
          stop();
        }
      }
      const events = turn();
      return {
        [Symbol.asyncIterator]: () => ({
          next: () => events.next(),
          // A generator's own `return` waits for a pending `next`, so the abort comes first.
          return() {
            stop();
            return events.return(undefined);
          },
        }),
      };
    },
  };
}
