import { clientWasm } from './client-wasm.ts';
import type { ModelClient } from './contract.ts';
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
      const chat = (attempt: AbortSignal) => client.chat(request, attempt);
      return modelEvents(clientWasm().then((wasm) => wasm.retryChat(chat, maxAttempts, signal)));
    },
  };
}
