import type { ModelClient } from '../contract.ts';
import { type ProviderOptions, providerClient } from './provider.ts';

export type { ProviderOptions };

/**
 * A model on an Ollama server. `apiKey` is the server's URL (default: `http://localhost:11434`).
 * With `baseUrl`, `apiKey` is the token of a hosted server instead.
 */
export const ollamaModelClient = /* @__PURE__ */ Object.assign(
  (options: ProviderOptions): ModelClient => providerClient('ollama', options),
  {
    /** The URLs that a relay accepts from callers, unless its provider entry lists others. */
    allowedUrls: ['http://localhost:11434', 'http://127.0.0.1:11434'],
  },
);
