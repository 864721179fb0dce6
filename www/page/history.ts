// Which earlier turns go into a prompt: those that fit the model's window, and may go where it runs.
import type { ModelMessage } from 'inbrowser';
import { MODELS } from './models.ts';
import { type Place, session, type Turn } from './session.ts';

/** Past this many tokens, the next question and its answer may not fit in the window. */
const FULL_TOKENS = 0.75 * Math.min(...MODELS.map(({ preset }) => preset.capabilities.contextWindow));

const isAnswered = ({ answer }: Turn): boolean => answer !== '';
const turnsBefore = (turn: Turn): Turn[] => session.turns.slice(0, Math.max(0, session.turns.indexOf(turn)));
const lengthOf = (turns: Turn[]): number =>
  turns.reduce((sum, { question, answer }) => sum + question.length + answer.length, 0);

/** Whether `turn` is kept from the relay. Any answer from the device is, since it may quote an earlier turn. */
export function isPrivate(turn: Turn): boolean {
  return isAnswered(turn) && turn.source?.place !== 'relay' && !turn.shared;
}

/** The prompt that `turn` has when it runs at `place`. */
export function messagesFor(turn: Turn, place: Place): ModelMessage[] {
  const earlier = turnsBefore(turn)
    .slice(turn.dropped)
    .filter((other) => isAnswered(other) && (place === 'device' || !isPrivate(other)));
  return [
    ...earlier.flatMap(({ question, answer }): ModelMessage[] => [
      { role: 'user', text: question },
      { role: 'assistant', text: answer },
    ]),
    { role: 'user', text: turn.question },
  ];
}

/**
 * Leaves out the oldest turns until the prompt of `turn` is half as long, and returns whether there were any.
 * One large cut lets the next turns keep the same start, which the engine has cached.
 */
export function dropOldTurns(turn: Turn): boolean {
  const kept = [...turnsBefore(turn).slice(turn.dropped), turn];
  if (kept.length === 1) return false;
  const half = lengthOf(kept) / 2;
  while (kept.length > 1 && lengthOf(kept) > half) kept.shift();
  turn.dropped = turnsBefore(turn).length + 1 - kept.length;
  return true;
}

/** Adds a turn whose prompt starts where the last answered one's did, or later if that one was nearly full. */
export function addTurn(question: string): Turn {
  const { dropped, tokens = 0 } = session.turns.findLast(isAnswered) ?? {};
  const turn: Turn = { question, answer: '', pending: session.mode, dropped };
  session.turns.push(turn);
  if (tokens > FULL_TOKENS) dropOldTurns(turn);
  return turn;
}
