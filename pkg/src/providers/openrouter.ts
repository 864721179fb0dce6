import type { ModelClient } from '../contract.ts';
import { type ProviderOptions, providerClient } from './provider.ts';

export type { ProviderOptions };

/** A model on OpenRouter. Its `usage` has `costUsd`. */
export function openrouterModelClient(options: ProviderOptions): ModelClient {
  return providerClient('openrouter', options);
}
