import { AutoModelForCausalLM, env, TextStreamer } from '@huggingface/transformers';
import { host } from '../engine/page/remote.ts';
import { loadTokenizer, promptOf } from './chat.ts';

// The build without WebGPU, which alone has every operator of these models.
const RUNTIME = `${location.origin}/peers/onnxruntime-web/dist/ort-wasm-simd-threaded`;

host(async (setup) => {
  const runtime = env.backends.onnx.wasm ?? {};
  runtime.wasmPaths = { wasm: `${RUNTIME}.wasm`, mjs: `${RUNTIME}.mjs` };
  runtime.numThreads = setup.threads;
  const tokenizer = await loadTokenizer(setup, '/onnx/');
  const options = { dtype: setup.dtype, device: 'wasm' } as const;
  const model = await AutoModelForCausalLM.from_pretrained(setup.preset.model.modelId, options);
  if (runtime.numThreads !== setup.threads) throw new Error(`It got ${runtime.numThreads} threads.`);

  return {
    async answer(job, onToken) {
      const inputs = tokenizer(promptOf(tokenizer, job), { add_special_tokens: false });
      const output: bigint[] = [];
      const streamer = new TextStreamer(tokenizer, {
        skip_prompt: true,
        callback_function() {},
        token_callback_function(tokens) {
          output.push(...tokens);
          onToken();
        },
      });
      await model.generate({ ...inputs, max_new_tokens: job.tokens, do_sample: false, streamer });
      const text = tokenizer.decode(output);
      return { promptTokens: inputs.input_ids.size, cachedTokens: 0, outputTokens: output.length, text };
    },
  };
});
