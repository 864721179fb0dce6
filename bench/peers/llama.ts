import { ggufUrl, type Setup } from '../engine/page/runner.ts';
import init, { Llama } from '../stock/pkg/stock.js';

/** Stock candle with the GGUF file of `setup`. */
export async function loadLlama(setup: Setup): Promise<Llama> {
  await init({ module_or_path: '/stock/stock_bg.wasm' });
  return new Llama(await (await fetch(ggufUrl(setup))).bytes());
}
