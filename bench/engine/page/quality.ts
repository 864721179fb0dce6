// One contestant's logits against the oracle's, at every step of the reference chats.
import type { Setup } from './runner.ts';

interface Chat {
  promptIds: number[];
  outputIds: number[];
}

type LogitsOf = (chat: Chat) => Float32Array;

/** Mean KL divergence from the oracle, and the share of steps with its top token. */
export interface Quality {
  kl: number;
  agreement: number;
}

/** tests/support/oracle.js. */
interface Oracle {
  loadBuild(build: string, preset: object, base: string): Promise<object>;
  stepLogits(model: object, chat: Chat): Float32Array;
  compare(chats: Chat[], oracle: Float32Array, logitsOf: LogitsOf): Promise<Quality>;
}

/** bench/peers/llama.ts. */
interface Stock {
  loadLlama(setup: Setup): Promise<{ forward(tokens: Uint32Array, position: number): Float32Array }>;
}

const load = <Module>(url: string): Promise<Module> => import(url);

async function stockLogits(setup: Setup): Promise<LogitsOf> {
  const llama = await (await load<Stock>('/bench/llama.js')).loadLlama(setup);
  return ({ promptIds, outputIds }) => {
    const first = llama.forward(Uint32Array.from(promptIds), 0);
    const logits = new Float32Array(first.length * outputIds.length);
    logits.set(first);
    outputIds.slice(0, -1).forEach((token, step) => {
      logits.set(llama.forward(Uint32Array.of(token), promptIds.length + step), (step + 1) * first.length);
    });
    return logits;
  };
}

async function ourLogits(
  { loadBuild, stepLogits }: Oracle,
  { preset, dtype, plain }: Setup,
): Promise<LogitsOf> {
  const model = await loadBuild(plain ? 'model' : 'model-relaxed', { ...preset, dtype }, '/models');
  return (chat) => stepLogits(model, chat);
}

export async function measureQuality(setup: Setup): Promise<Quality> {
  const oracle = await load<Oracle>('/tests/support/oracle.js');
  const chats: Chat[] = await (await fetch('/reference')).json();
  const truth = new Float32Array(await (await fetch('/oracle')).arrayBuffer());
  const logitsOf = await (setup.engine === 'inbrowser' ? ourLogits(oracle, setup) : stockLogits(setup));
  return oracle.compare(chats, truth, logitsOf);
}
