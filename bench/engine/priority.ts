// How long an interactive answer waits while a long prompt is read in the background.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Session, TEMPLATE_TOKENS } from './arena.ts';
import { defaults } from './contestants.ts';
import type { Contestant, Job } from './page/runner.ts';
import type { Timed } from './page/stopwatch.ts';
import { ask, fitText, story } from './prompts.ts';
import { type Bench, otherWork, WARM_UP, waitOf } from './speed.ts';

const BACKGROUND_TOKENS = 4000;
const PAUSE_MS = 1000;

/** The number comes first, so that no question finds much of an earlier one in the cache. */
const question = (number: number): Job => ({
  messages: ask('The weather today is', `${number}. Finish the sentence.`),
  tokens: 1,
  opts: { priority: 'interactive' },
});

/** Reads a long prompt, and asks a question after each pause until it has been read. */
async function interrupt(session: Session): Promise<{ background: Timed; answers: Timed[] }> {
  const messages = story(await fitText(session, BACKGROUND_TOKENS, story));
  const reading = session.answer({ messages, tokens: 1, opts: { priority: 'background' } });
  const answers: Timed[] = [];
  while (!(await Promise.race([reading, sleep(PAUSE_MS)]))) {
    answers.push(await session.answer(question(answers.length)));
  }
  const background = await reading;
  return { background, answers: answers.filter(({ asked }) => asked < background.firstToken) };
}

async function time({ arena, samples }: Bench, who: Contestant): Promise<void> {
  const session = await arena.session(who, WARM_UP);
  await session.forget();
  const { background, answers } = await interrupt(session);
  if (background.cachedTokens > TEMPLATE_TOKENS) throw otherWork(who, background);

  // The same questions in the same order, so that each finds as much in the cache as it did before.
  await session.forget();
  for (const [number, busy] of answers.entries()) {
    const idle = await session.answer(question(number));
    if (busy.cachedTokens !== idle.cachedTokens) throw otherWork(who, busy, idle);
    const delay = waitOf(busy) - waitOf(idle);
    samples.add(who, 'idle first token', waitOf(idle));
    samples.add(who, 'delay', delay);
    if (busy.asked - background.asked > 0.75 * waitOf(background)) samples.add(who, 'late delay', delay);
  }
}

/** One long prompt gives many samples, so a frugal run reads it once. */
export async function priority(bench: Bench): Promise<void> {
  for (const who of defaults(bench.size).filter(bench.selected)) {
    for (let round = 0; round < (bench.thorough ? bench.rounds : 1); round++) await time(bench, who);
    await bench.arena.dismiss(who);
  }
}
