// What a long prefix costs after a reload with `persistContext`, against reading it.
import { TEMPLATE_TOKENS } from './arena.ts';
import { defaults } from './contestants.ts';
import type { Contestant } from './page/runner.ts';
import type { Timed } from './page/stopwatch.ts';
import { ask, fitText } from './prompts.ts';
import { type Bench, otherWork, WARM_UP, waitOf } from './speed.ts';

const PREFIX_TOKENS = 2000;

async function time({ arena, samples, rounds }: Bench, who: Contestant): Promise<void> {
  const session = await arena.open(who, { persistContext: true });
  const system = await fitText(session, PREFIX_TOKENS, (text) => ask('', text));
  // Each visit has a question of its own, so that only the prefix can have been saved.
  const answer = (visit: number): Promise<Timed> =>
    session.answer({ messages: ask(`${visit}. What was the weather on that day?`, system), tokens: 1 });

  await session.answer(WARM_UP);
  await session.forget();
  // An answer ends once its prompt is saved.
  const cold = await answer(0);
  if (cold.cachedTokens > TEMPLATE_TOKENS) throw otherWork(who, cold);
  samples.add(who, 'prefix read', waitOf(cold));

  for (let visit = 1; visit <= rounds; visit++) {
    // No warm-up follows, since a visitor gets none.
    await session.reload();
    const warm = await answer(visit);
    samples.add(who, 'prefix restored', waitOf(warm));
    samples.add(who, 'tokens restored', warm.cachedTokens);
  }
  await session.close();
}

export async function reload(bench: Bench): Promise<void> {
  for (const who of defaults(bench.size).filter(bench.selected)) await time(bench, who);
}
