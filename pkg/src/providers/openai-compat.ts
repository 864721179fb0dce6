import type { ModelClient } from '../contract.ts';
import { type ProviderOptions, providerClient } from './provider.ts';

export type { ProviderOptions };

/** A model behind OpenAI's chat completions API: llama.cpp or vLLM at `baseUrl`, or OpenAI itself. */
export function openaiCompatModelClient(options: ProviderOptions): ModelClient {
  return providerClient('openai-compat', options);
}
