import { AutoTokenizer, env, type PreTrainedTokenizer } from '@huggingface/transformers';
import type { Job, Setup } from '../engine/page/runner.ts';

/** Transformers.js's tokenizer, from the site's folder `base`. Later models come from there too. */
export function loadTokenizer({ preset }: Setup, base: string): Promise<PreTrainedTokenizer> {
  Object.assign(env, {
    allowRemoteModels: false,
    allowLocalModels: true,
    localModelPath: base,
    useBrowserCache: false,
    useWasmCache: false,
  });
  return AutoTokenizer.from_pretrained(preset.model.modelId);
}

/** The text of a prompt, in the model's chat template. */
export function promptOf(tokenizer: PreTrainedTokenizer, messages: Job['messages']): string {
  const chat = messages.map(({ role, text }) => ({ role, content: text }));
  return tokenizer.apply_chat_template(chat, { tokenize: false, add_generation_prompt: true });
}
