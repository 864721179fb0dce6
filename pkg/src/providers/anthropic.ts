import type { ModelClient } from '../contract.ts';
import { type ProviderOptions, providerClient } from './provider.ts';

export type { ProviderOptions };

/** A Claude model, through Anthropic's Messages API. */
export function anthropicModelClient(options: ProviderOptions): ModelClient {
  return providerClient('anthropic', options);
}
