// A worker that reads memory. Told how many streams to read at once, it answers with GB/s.
import init, { Probe } from '../stock/pkg/stock.js';

/** About the size of the 360M model in `q8`, and far more than any processor's cache. */
const BYTES = 384e6;
const PASSES = 8;

const filling = init({ module_or_path: '/stock/stock_bg.wasm' }).then(() => new Probe(BYTES));

self.onmessage = async ({ data: streams }: MessageEvent<number>) => {
  const probe = await filling;
  const start = performance.now();
  for (let pass = 0; pass < PASSES; pass++) probe.read(streams);
  self.postMessage((BYTES * PASSES) / (performance.now() - start) / 1e6);
};
