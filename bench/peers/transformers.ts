import { AutoModelForCausalLM, env, TextStreamer } from '@huggingface/transformers';
import { host } from '../engine/page/remote.ts';
import type { Batch, Counts } from '../engine/page/runner.ts';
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

  async function answerBatch({ chats, tokens }: Batch, onToken: () => void): Promise<Counts[]> {
    // Nothing is padded, so this throws unless the prompts are of one length.
    const inputs = tokenizer(
      chats.map((messages) => promptOf(tokenizer, messages)),
      { add_special_tokens: false },
    );
    // Its own `put` refuses a batch. It is given the prompts, and then a token for each at every step.
    const steps: bigint[][][] = [];
    const streamer = Object.assign(new TextStreamer(tokenizer), {
      put(step: bigint[][]) {
        if (steps.push(step) > 1) onToken();
      },
      end() {},
    });
    // A batch would go on computing an answer that has ended, so none may end early.
    const length = { min_new_tokens: tokens, max_new_tokens: tokens };
    await model.generate({ ...inputs, ...length, do_sample: false, streamer });
    const promptTokens = inputs.input_ids.size / chats.length;
    return chats.map((_, row) => {
      const output = steps.slice(1).flatMap((step) => step[row] ?? []);
      const text = tokenizer.decode(output);
      return { promptTokens, cachedTokens: 0, outputTokens: output.length, text };
    });
  }

  return {
    answerBatch,
    answer: async ({ messages, tokens }, onToken) =>
      (await answerBatch({ chats: [messages], tokens }, onToken))[0] as Counts,
  };
});
