// Prefill and decode.
import type { EngineMessage } from '../../pkg/src/local.ts';
import { type Arena, TEMPLATE_TOKENS } from './arena.ts';
import { field, nameOf, ours, rivals, type Size, THREADS, variants } from './contestants.ts';
import type { Contestant, Counts, Job } from './page/runner.ts';
import type { Timed } from './page/stopwatch.ts';
import { ask, fitText, story } from './prompts.ts';
import type { Samples } from './samples.ts';
import { judge, mainTargets } from './targets.ts';

/** What every group of rows is given. */
export interface Bench {
  arena: Arena;
  samples: Samples;
  size: Size;
  rounds: number;
  /** Prompt lengths in tokens, shortest first. */
  lengths: readonly number[];
  /** Time everyone in every cell of every round. */
  thorough: boolean;
  selected(who: Contestant): boolean;
}

/** Enough work for the browser to optimise the hot functions. */
export const WARM_UP: Job = { messages: ask('Count to fifty.', 'Warm up.'), tokens: 16 };

/** The failure of a measurement whose `answers` are not what was asked for. */
export const otherWork = (who: Contestant, ...answers: Counts[]): Error =>
  new Error(`${nameOf(who)} did other work than it was given: ${JSON.stringify(answers)}`);

/** The milliseconds from asking to the first token. */
export const waitOf = ({ asked, firstToken }: Timed): number => firstToken - asked;

const [FEWEST_TOKENS, MOST_TOKENS] = [8, 64];

/** A prompt longer than this takes a peer minutes. */
const QUICK = 512;
const PATIENCE_SECONDS = 10;

const prompts = new Map<number, EngineMessage[]>();

/** The one prompt of `length` tokens that everyone gets. All three models share a tokenizer. */
export async function promptOf(arena: Arena, length: number): Promise<EngineMessage[]> {
  const counter = ours('135M', 'q8', 1);
  const prompt =
    prompts.get(length) ?? story(await fitText(await arena.session(counter, WARM_UP), length, story));
  prompts.set(length, prompt);
  return prompt;
}

/** Speeds by cell. One answer gives both: prefill up to its first token, and decode from there to its last. */
export async function loneSpeeds(
  arena: Arena,
  who: Contestant,
  length: number,
  tokens = MOST_TOKENS,
): Promise<[cell: string, rate: number][]> {
  const messages = await promptOf(arena, length);
  const session = await arena.session(who, WARM_UP);
  await session.forget();
  const answer = await session.answer({ messages, tokens });
  const { promptTokens, cachedTokens, outputTokens, firstToken, lastToken } = answer;
  if (promptTokens !== length || cachedTokens > TEMPLATE_TOKENS || outputTokens < FEWEST_TOKENS) {
    throw otherWork(who, answer);
  }
  return [
    [`prefill ${length}`, (1000 * (promptTokens - cachedTokens)) / waitOf(answer)],
    [`decode ${length}`, (1000 * (outputTokens - 1)) / (lastToken - firstToken)],
  ];
}

async function time({ arena, samples, lengths }: Bench, who: Contestant, length: number): Promise<void> {
  // About a second of decoding, where the speed is known.
  const known = samples.median(who, `decode ${lengths[0]}`) ?? (who.engine === 'inbrowser' ? MOST_TOKENS : 0);
  const tokens = Math.min(MOST_TOKENS, Math.max(FEWEST_TOKENS, Math.round(known)));
  for (const [cell, rate] of await loneSpeeds(arena, who, length, tokens)) samples.add(who, cell, rate);
}

/** Whether `who` is ours, or has half the best peer's speed in a cell of this `length`. */
function withinReach({ samples, size }: Bench, who: Contestant, length: number): boolean {
  const cells = [`decode ${length}`, `prefill ${length}`];
  const rankings = variants(size).flatMap((us) => cells.map((cell) => samples.ranked(rivals(us), cell)));
  const close = rankings.flatMap((all) => all.filter(({ rate }) => 2 * rate >= (all[0]?.rate ?? 0)));
  return who.engine === 'inbrowser' || close.some((rival) => nameOf(rival.who) === nameOf(who));
}

/** Whether a target at `length` would be missed if `who` lost no speed there. */
function couldDecide({ samples, size }: Bench, who: Contestant, length: number): boolean {
  return mainTargets(size).some((target) => {
    const rival = target.against.filter((rival) => nameOf(rival) === nameOf(who));
    const result = target.cell.endsWith(` ${length}`) && judge(samples, { ...target, against: rival });
    return result && !result.met;
  });
}

/** Whether a frugal run has time for this answer. A slow one is a long average already, and is not repeated. */
function worthTiming(bench: Bench, who: Contestant, length: number, round: number): boolean {
  if (round === 0) return length <= QUICK || who.engine === 'inbrowser' || couldDecide(bench, who, length);
  const seconds = length / (bench.samples.median(who, `prefill ${length}`) ?? 0);
  return seconds <= PATIENCE_SECONDS && withinReach(bench, who, length);
}

/** The main comparison. Contestants take turns, so that a slow minute falls on all of them. */
export async function speed(bench: Bench): Promise<void> {
  const { arena, size, rounds, lengths, thorough, selected } = bench;
  const everyone = field(size).filter(selected);
  const [quick, long] = [lengths.filter((n) => n <= QUICK), lengths.filter((n) => n > QUICK)];
  async function turn(who: Contestant, prompts: readonly number[], round: number): Promise<void> {
    for (const length of prompts) {
      if (thorough || worthTiming(bench, who, length, round)) await time(bench, who, length);
    }
    // An idle peer holds a gigabyte.
    if (!quick.some((length) => withinReach(bench, who, length))) await arena.dismiss(who);
  }

  for (let round = 0; round < rounds; round++) {
    for (const who of everyone) await turn(who, quick, round);
    for (const who of everyone.filter(({ plain }) => !plain)) await turn(who, long, round);
  }
  for (const who of everyone) await arena.dismiss(who);
}

/** The one very long prompt. */
export const LONGEST = 8000;

/** Our engine on the smallest and the largest model. */
export async function sizes(bench: Bench): Promise<void> {
  const { arena, rounds, lengths, selected } = bench;
  for (const who of [...variants('135M'), ...THREADS.map((n) => ours('1.7B', 'q4', n))].filter(selected)) {
    for (let round = 0; round < (who.size === '1.7B' ? 1 : rounds); round++) {
      for (const length of lengths.filter((n) => n <= QUICK)) await time(bench, who, length);
    }
    await arena.dismiss(who);
  }
}

/** One run of the smallest model with its window nearly full. */
export async function longest(bench: Bench): Promise<void> {
  const who = ours('135M', 'q8', 2);
  if (bench.selected(who)) await time(bench, who, LONGEST);
  await bench.arena.dismiss(who);
}
