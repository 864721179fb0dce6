import type { ModelClient } from '../contract.ts';
import { type ProviderOptions, providerClient } from './provider.ts';

export type { ProviderOptions };

/** A model of Google's Gemini API. */
export function geminiModelClient(options: ProviderOptions): ModelClient {
  return providerClient('gemini', options);
}
