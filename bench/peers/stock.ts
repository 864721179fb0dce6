import { host } from '../engine/page/remote.ts';
import { loadTokenizer, promptOf } from './chat.ts';
import { loadLlama } from './llama.ts';

/** candle computes the masked half of attention too, so a prompt is faster in pieces. */
const BATCH = 128;

function likeliest(logits: Float32Array): number {
  let best = 0;
  for (let token = 1; token < logits.length; token++) {
    if ((logits[token] as number) > (logits[best] as number)) best = token;
  }
  return best;
}

host(async (setup) => {
  const [tokenizer, llama] = await Promise.all([loadTokenizer(setup, '/models/'), loadLlama(setup)]);
  return {
    async answer(job, onToken) {
      const context = tokenizer.encode(promptOf(tokenizer, job.messages), { add_special_tokens: false });
      const promptTokens = context.length;
      for (let read = 0; context.length < promptTokens + job.tokens; ) {
        const batch = Uint32Array.from(context.slice(read, read + BATCH));
        const logits = llama.forward(batch, read);
        read += batch.length;
        if (read < context.length) continue;
        context.push(likeliest(logits));
        onToken();
        if (context.at(-1) === tokenizer.eos_token_id) break;
      }
      const output = context.slice(promptTokens);
      return { promptTokens, cachedTokens: 0, outputTokens: output.length, text: tokenizer.decode(output) };
    },
  };
});
