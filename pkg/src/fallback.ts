// This is not in Rust, because it must work when WebAssembly fails to load, as it does offline.
import type { ErrorCode, ModelClient, ModelEvent, ModelRequest } from './contract.ts';

/** The event that ends a failed turn. */
export type ModelErrorEvent = Extract<ModelEvent, { kind: 'error' }>;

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

const failed = (code: ErrorCode, message: string): ModelEvent => ({ kind: 'error', message, code });

/** A turn that ends with one `usage` or `error`, even if `client` throws or just stops. */
async function* oneEnding(
  client: ModelClient,
  request: ModelRequest,
  signal: AbortSignal,
): AsyncGenerator<ModelEvent> {
  let ending: ModelEvent | undefined;
  try {
    for await (const event of client.chat(request, signal)) {
      if (event.kind === 'usage' || event.kind === 'error') {
        ending = event;
        break;
      }
      yield event;
    }
  } catch (thrown) {
    const { code, message = String(thrown) } = Object(thrown);
    const cause = UNAVAILABLE.includes(code) ? code : 'upstream_failed';
    // The symbol tells a relay not to show the message to its readers.
    ending ??= {
      ...failed(signal.aborted ? 'aborted' : cause, message),
      [Symbol.for('inbrowser.thrown')]: thrown,
    };
  }
  const cause = signal.aborted ? 'aborted' : 'incomplete';
  yield ending ?? failed(cause, 'The answer stopped before its end. Send the request again.');
}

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
    subscription: first.subscription || second.subscription,
    get supportsTools() {
      return first.supportsTools && second.supportsTools;
    },
    chat(request, signal) {
      const work = new AbortController();
      const stop = (): void => work.abort();
      async function* turn(): AsyncGenerator<ModelEvent> {
        try {
          signal?.addEventListener('abort', stop, { signal: work.signal });
        } catch {
          return yield failed(
            'bad_request',
            'Set `signal` to an `AbortSignal`, such as `controller.signal`.',
          );
        }
        if (signal?.aborted) stop();
        try {
          let [begun, unavailable] = [false, false];
          for await (const event of oneEnding(first, request, work.signal)) {
            unavailable = !begun && fallsBack(event);
            if (unavailable) break;
            begun = true;
            yield event;
          }
          if (unavailable) yield* oneEnding(second, request, work.signal);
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
