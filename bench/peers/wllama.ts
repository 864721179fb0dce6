import { Wllama } from '@wllama/wllama/esm/index.js';
import { type Counts, ggufUrl, type Open } from '../engine/page/runner.ts';

export const open: Open = async (setup) => {
  const wllama = new Wllama(
    { default: '/peers/@wllama/wllama/esm/wasm/wllama.wasm' },
    { suppressNativeLog: true },
  );
  await wllama.loadModelFromUrl(new URL(ggufUrl(setup), location.href).href, {
    n_threads: setup.threads,
    n_gpu_layers: 0,
    n_ctx: 2304,
    n_parallel: setup.slots ?? 1,
    // In one shared cache, each slot's attention also runs over the other slots' tokens.
    kv_unified: !setup.slots,
    warmup: false,
    // After a long prompt this decodes much faster than the default, and prefills as fast.
    flash_attn: false,
    cache_type_k: 'f32',
    cache_type_v: 'f32',
  });
  if (wllama.getNumThreads() !== setup.threads || wllama.isMultithread() !== setup.threads > 1) {
    throw new Error(`wllama did not get ${setup.threads} threads.`);
  }

  return {
    async answer({ messages, tokens }, onToken) {
      const counts: Counts = { promptTokens: 0, cachedTokens: 0, outputTokens: 0, text: '' };
      await wllama.createChatCompletion({
        messages: messages.map(({ role, text }) => ({ role: role as 'user', content: text })),
        max_tokens: tokens,
        ignore_eos: true,
        temperature: 0,
        top_k: 1,
        cache_prompt: false,
        stream: true,
        onData({ choices, timings }) {
          const text = choices[0]?.delta.content ?? '';
          if (text || timings) onToken();
          counts.text += text;
          if (!timings) return;
          counts.promptTokens = timings.prompt_n + timings.cache_n;
          counts.cachedTokens = timings.cache_n;
          counts.outputTokens = timings.predicted_n;
        },
      });
      return counts;
    },
  };
};
