// How many times as fast as its rivals the engine aims to be.
import { batchRivals, defaults, ours, peer, plain, rivals, type Size, variants } from './contestants.ts';
import type { Contestant } from './page/runner.ts';
import type { Samples } from './samples.ts';
import { BATCHED } from './tasks.ts';

export interface Target {
  who: Contestant;
  cell: string;
  /** The ratio is to the fastest of these. */
  against: Contestant[];
  /** The cell that they count with, if it is another. */
  againstCell?: string;
  ratio?: number;
}

export const CELLS: readonly string[] = [
  'decode 40',
  'decode 512',
  'decode 2048',
  'prefill 512',
  'prefill 2048',
];

export const AT_ONCE = `${BATCHED.length} at once`;
export const IN_TURN = 'one after another';

function ratioFor({ dtype, threads }: Contestant, cell: string): number | undefined {
  if (cell.startsWith('prefill')) return 3.5;
  if (cell === 'decode 2048') return dtype === 'q8' ? 2 : undefined;
  if (dtype === 'q4') return 3.5;
  return threads === 1 ? 2 : 3;
}

/** Against the best peer of the same bit width and thread count. */
export const mainTargets = (size: Size): Target[] =>
  variants(size).flatMap((who) =>
    CELLS.map((cell) => ({ who, cell, against: rivals(who), ratio: ratioFor(who, cell) })),
  );

function oneThread(who: Contestant, against: Contestant[], decode: number, prefill: number): Target[] {
  return [
    { who, against, cell: 'decode 40', ratio: decode },
    { who, against, cell: 'decode 512', ratio: decode },
    { who, against, cell: 'prefill 512', ratio: prefill },
  ];
}

export const plainTargets = (size: Size): Target[] => oneThread(plain(size), rivals(plain(size)), 1.8, 2.2);

/** Answers at once: against the same answers in turn, and against the best peer's batch. */
export const batchTargets = (size: Size): Target[] =>
  defaults(size).flatMap((who) => [
    { who, cell: AT_ONCE, against: [who], againstCell: IN_TURN, ratio: 2.2 },
    { who, cell: AT_ONCE, against: batchRivals(who) },
  ]);

/** Against the library that the engine is built on. */
export const stockTargets = (size: Size): Target[] =>
  [ours(size, 'q8', 1), plain(size)].flatMap((who) => oneThread(who, [peer('stock candle', who)], 1.7, 3));

/** How a target came out. */
export interface Result {
  rate: number;
  rival: Contestant;
  rivalRate: number;
  /** The rival was not run at this length, and counts with its speed on a shorter prompt. */
  bounded: boolean;
  met: boolean;
}

/** Nobody is faster at 2,048 tokens than at 512, so that figure stands in for one that is missing. */
export function judge(samples: Samples, target: Target): Result | undefined {
  const { who, cell, against, againstCell = cell, ratio = 0 } = target;
  const rate = samples.median(who, cell);
  const [best] = against
    .map((rival) => {
      const measured = samples.median(rival, againstCell);
      const rivalRate = measured ?? samples.median(rival, againstCell.replace('2048', '512')) ?? 0;
      return { rival, rivalRate, bounded: measured === undefined };
    })
    .sort((a, b) => b.rivalRate - a.rivalRate);
  return rate && best?.rivalRate ? { ...best, rate, met: rate >= ratio * best.rivalRate } : undefined;
}
