// What rounding the weights costs.
import { oraclePath, referencePath } from '../../scripts/oracle.ts';
import { DTYPES, ours, peer, plain, presets, type Size, setupOf } from './contestants.ts';
import type { Contestant } from './page/runner.ts';
import type { Stopwatch } from './page/stopwatch.ts';
import type { Bench } from './speed.ts';

declare const stopwatch: Stopwatch;

/** Both builds of our kernels, and stock candle in each width. */
export const judged = (size: Size): Contestant[] => [
  plain(size),
  ...DTYPES.map((dtype) => ours(size, dtype, 1)).flatMap((who) => [who, peer('stock candle', who)]),
];

export async function quality({ arena, samples, size, selected }: Bench): Promise<void> {
  const { model } = presets[size];
  arena.data.set('/reference', referencePath(model)).set('/oracle', await oraclePath(model));
  for (const who of judged(size).filter(selected)) {
    await arena.provide(who);
    const page = await arena.newPage();
    const { kl, agreement } = await page.evaluate((setup) => stopwatch.measureQuality(setup), setupOf(who));
    samples.add(who, 'KL', kl);
    samples.add(who, 'top-1', 100 * agreement);
    await page.close();
  }
}
