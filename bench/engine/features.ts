// Our engine with a feature on, against itself with it off.
import type { GenerateOpts } from '../../pkg/src/local.ts';
import { nameOf, variants } from './contestants.ts';
import type { Contestant } from './page/runner.ts';
import type { Timed } from './page/stopwatch.ts';
import { ask } from './prompts.ts';
import { type Bench, WARM_UP } from './speed.ts';
import { CONSTRAINED, DRAFTING } from './tasks.ts';

const TOKENS = 64;

interface Trial {
  row: string;
  prompt: string;
  opts: GenerateOpts;
}

const rateOf = ({ outputTokens, asked, lastToken }: Timed): number => outputTokens / (lastToken - asked);

/**
 * Records the ratio of the two speeds. The prompt is read beforehand, so each answer is all decoding
 * and is timed whole, with what the feature takes to set up.
 */
async function compare(
  bench: Bench,
  who: Contestant,
  round: number,
  { row, prompt, opts }: Trial,
): Promise<void> {
  const session = await bench.arena.session(who, WARM_UP);
  const messages = ask(prompt);
  await session.answer({ messages, tokens: 1, opts });
  const run = (opts?: GenerateOpts): Promise<Timed> => session.answer({ messages, tokens: TOKENS, opts });
  const early = round % 2 === 0 ? await run() : undefined;
  const on = await run(opts);
  const off = early ?? (await run());
  if (opts.drafting && on.text !== off.text) throw new Error(`Drafting changed an answer of ${nameOf(who)}.`);
  bench.samples.add(who, row, rateOf(on) / rateOf(off));
}

async function compareAll(
  bench: Bench,
  all: Contestant[],
  trials: (round: number) => Trial[],
): Promise<void> {
  for (const who of all.filter(bench.selected)) {
    for (let round = 0; round < bench.rounds; round++) {
      for (const trial of trials(round)) await compare(bench, who, round, trial);
    }
    await bench.arena.dismiss(who);
  }
}

export function drafting(bench: Bench): Promise<void> {
  return compareAll(bench, variants(bench.size), (round) =>
    Object.entries(DRAFTING).map(([kind, prompts]) => ({
      row: `drafting, ${kind}`,
      prompt: String(prompts[round % prompts.length]),
      opts: { drafting: true },
    })),
  );
}

/** Constrained against plain decoding, and sampled against greedy. */
export function decoding(bench: Bench): Promise<void> {
  // The fastest variants show a fixed cost per token the most.
  const all = variants(bench.size).filter(({ dtype, threads }) => dtype === 'q8' || threads === 2);
  return compareAll(bench, all, (seed) => [
    ...Object.entries(CONSTRAINED).map(([kind, { prompt, jsonSchema }]) => ({
      row: `constrained, ${kind}`,
      prompt,
      opts: { responseFormat: { jsonSchema } },
    })),
    {
      row: 'sampled',
      prompt: 'Write a long story about a bridge.',
      opts: { temperature: 0.7, topP: 0.9, seed },
    },
  ]);
}
