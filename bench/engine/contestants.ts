import { smollm2_1_7b, smollm2_135m, smollm2_360m } from '../../pkg/src/local/presets.ts';
import type { Dtype, ModelPreset } from '../../pkg/src/local.ts';
import type { Contestant, EngineName, Setup } from './page/runner.ts';

export type Size = Contestant['size'];

export const presets: Record<Size, ModelPreset> = {
  '135M': smollm2_135m,
  '360M': smollm2_360m,
  '1.7B': smollm2_1_7b,
};

export const DTYPES: readonly Dtype[] = ['q8', 'q4'];
export const THREADS: readonly number[] = [1, 2];
export const PEERS: readonly EngineName[] = ['stock candle', 'Transformers.js', 'wllama'];

/** Such as `wllama 360M q8 2t`. `--only` matches this. */
export function nameOf({ engine, size, dtype, threads, plain, baseline }: Contestant): string {
  return `${engine} ${size} ${dtype} ${threads}t${plain ? ' plain' : ''}${baseline ? ' baseline' : ''}`;
}

export const setupOf = (who: Contestant): Setup => ({ ...who, preset: presets[who.size] });

export const ours = (size: Size, dtype: Dtype, threads: number): Contestant => ({
  engine: 'inbrowser',
  size,
  dtype,
  threads,
});

/** `engine` as it would run in the place of `who`. Stock candle has no threads. */
export function peer(engine: EngineName, { size, dtype, threads }: Contestant): Contestant {
  return { engine, size, dtype, threads: engine === 'stock candle' ? 1 : threads };
}

/** The peers that `who` is compared with. */
export const rivals = (who: Contestant): Contestant[] => PEERS.map((engine) => peer(engine, who));

/** Our engine in each dtype and thread count. */
export const variants = (size: Size): Contestant[] =>
  DTYPES.flatMap((dtype) => THREADS.map((threads) => ours(size, dtype, threads)));

/** Our engine in its default dtype, on each thread count. */
export const defaults = (size: Size): Contestant[] => THREADS.map((threads) => ours(size, 'q8', threads));

/** The peers of `who` that can run answers together. */
export const batchRivals = (who: Contestant): Contestant[] => [
  peer('Transformers.js', who),
  peer('wllama', who),
];

/** Everyone who is asked for answers at once, each of ours beside its rivals. */
export const batchField = (size: Size): Contestant[] =>
  defaults(size).flatMap((who) => [who, ...batchRivals(who)]);

/** What Safari gets. */
export const plain = (size: Size): Contestant => ({ ...ours(size, 'q8', 1), plain: true });

/** `who`, as the build that `--baseline` names. */
export const baselineOf = (who: Contestant): Contestant => ({ ...who, baseline: true });

/** Everyone in the main comparison, each of ours beside its rivals. */
export function field(size: Size): Contestant[] {
  const all = [plain(size), ...variants(size).flatMap((who) => [who, ...rivals(who)])];
  return [...new Map(all.map((who) => [nameOf(who), who])).values()];
}
