// Several answers asked for at once, against the same ones asked for one after another.
import { type Session, TEMPLATE_TOKENS } from './arena.ts';
import { batchField, nameOf } from './contestants.ts';
import type { Contestant } from './page/runner.ts';
import type { Timed } from './page/stopwatch.ts';
import { ask } from './prompts.ts';
import { type Bench, otherWork, WARM_UP } from './speed.ts';
import { AT_ONCE, IN_TURN } from './targets.ts';
import { BATCHED } from './tasks.ts';

const CHATS = BATCHED.map(([system, question]) => ask(question, system));
const [PROMPT_TOKENS, TOKENS] = [28, 128];

/** A peer takes minutes over all the answers in turn. Each is the same work, so a frugal run times a few. */
const FEW = 2;

/** The other rows turn drafting off. Here the engine does as it would in an app. */
const OPTS = { drafting: undefined };

/** Tokens written a second, from the first request to the last token. */
function rateOf(answers: readonly Timed[]): number {
  const tokens = answers.reduce((sum, { outputTokens }) => sum + outputTokens, 0);
  const start = Math.min(...answers.map(({ asked }) => asked));
  return (1000 * tokens) / (Math.max(...answers.map(({ lastToken }) => lastToken)) - start);
}

/** Whether every answer began before any had ended. */
const overlap = (answers: readonly Timed[]): boolean =>
  answers.every(({ firstToken }) => answers.every(({ lastToken }) => firstToken < lastToken));

async function time(
  { samples, thorough }: Bench,
  who: Contestant,
  session: Session,
  cell: string,
): Promise<void> {
  const isPeer = who.engine !== 'inbrowser';
  const chats = cell === IN_TURN && isPeer && !thorough ? CHATS.slice(0, FEW) : CHATS;
  await session.forget();
  const answers = await session[cell === AT_ONCE ? 'atOnce' : 'oneAfterAnother'](
    { chats, tokens: TOKENS },
    OPTS,
  );
  const odd = answers.filter(
    ({ promptTokens, cachedTokens, outputTokens }) =>
      promptTokens !== PROMPT_TOKENS || cachedTokens > TEMPLATE_TOKENS || outputTokens !== TOKENS,
  );
  if (odd.length > 0) throw otherWork(who, ...odd);
  if (isPeer && cell === AT_ONCE && !overlap(answers)) throw new Error(`${nameOf(who)} queued its answers.`);
  samples.add(who, cell, rateOf(answers));
}

/** A peer's turn is a long average already, so a frugal run does not repeat it. */
export async function batch(bench: Bench): Promise<void> {
  const { arena, size, rounds, thorough, selected } = bench;
  const cells = [IN_TURN, AT_ONCE];
  for (let round = 0; round < rounds; round++) {
    for (const who of batchField(size).filter(selected)) {
      if (round > 0 && who.engine !== 'inbrowser' && !thorough) continue;
      const session = await arena.open(who, { slots: CHATS.length });
      await session.answer(WARM_UP);
      for (const cell of cells) await time(bench, who, session, cell);
      await session.close();
    }
    cells.reverse();
  }
}
