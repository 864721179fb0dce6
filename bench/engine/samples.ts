import { nameOf } from './contestants.ts';
import type { Contestant } from './page/runner.ts';

/** Every figure of a run, by `<who>: <what>`. */
export type Figures = Record<string, number[]>;

/** A contestant, or the name of something else that is measured. */
export type Subject = Contestant | string;

const keyOf = (who: Subject, what: string): string =>
  `${typeof who === 'string' ? who : nameOf(who)}: ${what}`;

export function median(values: readonly number[]): number | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  return low === undefined || high === undefined ? undefined : (low + high) / 2;
}

export class Samples {
  constructor(readonly figures: Figures = {}) {}

  add(who: Subject, what: string, value: number): void {
    const key = keyOf(who, what);
    this.figures[key] = [...this.of(who, what), value];
    console.error(`${(performance.now() / 1000).toFixed(0).padStart(4)} s  ${key} ${value.toPrecision(4)}`);
  }

  of(who: Subject, what: string): number[] {
    return this.figures[keyOf(who, what)] ?? [];
  }

  median(who: Subject, what: string): number | undefined {
    return median(this.of(who, what));
  }

  /** Those of `contestants` that were measured, fastest first. */
  ranked(contestants: readonly Contestant[], what: string): { who: Contestant; rate: number }[] {
    return contestants
      .map((who) => ({ who, rate: this.median(who, what) ?? 0 }))
      .filter(({ rate }) => rate > 0)
      .sort((a, b) => b.rate - a.rate);
  }
}
