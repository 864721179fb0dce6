// Times SmolLM2-360M by the engine's own `usage`, and posts the table's rows.
import { createWorkerEngine, type Dtype, type Engine, type EngineUsage, smollm2_360m } from 'inbrowser/local';
import { median } from '../engine/samples.ts';

const ROUNDS = 3;

async function usageOf(engine: Engine, text: string, maxNewTokens: number): Promise<EngineUsage> {
  for await (const event of engine.generate([{ role: 'user', text }], { maxNewTokens, drafting: false })) {
    if (event.kind === 'usage') return event;
    if (event.kind === 'error') throw new Error(event.message);
  }
  throw new Error('The answer had no end');
}

async function typical(measure: (round: number) => Promise<number>): Promise<string> {
  const samples: number[] = [];
  for (let round = 0; round < ROUNDS; round++) samples.push(await measure(round));
  return (median(samples) ?? Number.NaN).toFixed(0);
}

async function row(dtype: Dtype, threads: number, load: string): Promise<string[]> {
  const started = performance.now();
  const engine = createWorkerEngine({ ...smollm2_360m, weightsBaseUrl: '/models', dtype, threads });
  let got = { backend: '', threads: 0 };
  engine.on('load', (step) => {
    if (step.phase === 'init') got = step;
  });
  await engine.ensureReady();
  const seconds = ((performance.now() - started) / 1000).toFixed(1);

  const decode = await typical(async () => {
    const { outputTokens, decodeMs } = await usageOf(engine, 'Write a long story about a lighthouse.', 48);
    return ((outputTokens - 1) / decodeMs) * 1000;
  });
  const prefill = await typical(async (round) => {
    const { promptTokens, cachedTokens, prefillMs } = await usageOf(
      engine,
      `${round}${' word'.repeat(481)}`,
      1,
    );
    return ((promptTokens - cachedTokens) / prefillMs) * 1000;
  });
  await engine.dispose();
  return [got.backend, dtype, String(got.threads), `${seconds} ${load}`, decode, prefill];
}

const rows: string[][] = [];
try {
  rows.push(await row('q8', 1, 'first'), await row('q8', 2, 'cached'), await row('q4', 2, 'first'));
} catch (error) {
  rows.push([String(error)]);
}
await fetch('/rows', {
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(rows),
});
