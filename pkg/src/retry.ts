import { clientWasm } from './client-wasm.ts';
import type { ModelClient, ModelEvent } from './contract.ts';
import { modelEvents } from './turn.ts';

/**
 * Tries a turn again after a `retryable` error that precedes all content, up to `maxAttempts`
 * (default 3) in all. It backs off, and waits as long as the upstream asks, up to a minute.
 */
export function withRetry(client: ModelClient, { maxAttempts }: { maxAttempts?: number } = {}): ModelClient {
  return {
    id: client.id,
    subscription: client.subscription,
    get supportsTools() {
      return client.supportsTools;
    },
    chat(request, signal) {
      const attempts: AsyncIterator<ModelEvent>[] = [];
      const chat = (attempt: AbortSignal): AsyncIterable<ModelEvent> => {
        const events = client.chat(request, attempt)[Symbol.asyncIterator]();
        attempts.push(events);
        return { [Symbol.asyncIterator]: () => events };
      };
      const opening = clientWasm().then((wasm) => wasm.retryChat(chat, maxAttempts, signal));
      // Leaving the loop waits for each attempt's `finally`, as it would without this wrapper.
      return modelEvents(opening, () =>
        Promise.allSettled(attempts.map(async (events) => events.return?.())),
      );
    },
  };
}
