// Decoding reads every weight once a token, so the speed of memory bounds it.
import type { ModelInspection } from '../../pkg/src/local.ts';
import { DTYPES, ours, presets, THREADS } from './contestants.ts';
import type { Bench } from './speed.ts';

/** In the page: the most GB/s that `threads` workers read together, over any number of streams. */
async function bandwidth(threads: number): Promise<number> {
  const workers = Array.from({ length: threads }, () => new Worker('/bench/probe.js', { type: 'module' }));
  const totals: number[] = [];
  // The first reading only fills the buffers and gets the loop optimised.
  for (const streams of [1, 1, 2, 4, 8]) {
    const readings = workers.map(
      (worker) =>
        new Promise<number>((resolve, reject) => {
          worker.addEventListener('message', ({ data }) => resolve(data), { once: true });
          worker.addEventListener('error', reject);
          worker.postMessage(streams);
        }),
    );
    totals.push((await Promise.all(readings)).reduce((sum, rate) => sum + rate));
  }
  for (const worker of workers) worker.terminate();
  return Math.max(...totals.slice(1));
}

export async function ceiling({ arena, samples, size, rounds }: Bench): Promise<void> {
  await arena.provideStock();
  const page = await arena.newPage();
  for (let round = 0; round < rounds; round++) {
    for (const threads of THREADS)
      samples.add('memory', `${threads}t`, await page.evaluate(bandwidth, threads));
  }
  for (const dtype of DTYPES) {
    const who = ours(size, dtype, 1);
    await arena.provide(who);
    const options = { ...presets[size], dtype, weightsBaseUrl: '/models' };
    const needs = await page.evaluate(
      `import('/pkg/dist/local.js').then((local) => local.inspectModel(${JSON.stringify(options)}))`,
    );
    samples.add(who, 'weights', (needs as ModelInspection).weightBytes / 1e6);
  }
  await page.close();
}
