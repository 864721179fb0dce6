// Prompts of an exact length. Their words do not matter to the speed, since nothing drafts from them.
import type { EngineMessage } from '../../pkg/src/local.ts';
import type { Session } from './arena.ts';

const WEATHER = ['fog', 'light rain', 'a hard frost', 'clear skies', 'a gale', 'low cloud', 'sleet'];
const EVENTS = [
  'the supply boat came in with oil and flour',
  'two seals slept on the landing',
  'a trawler passed close to the reef',
  'the lamp was cleaned and its wick trimmed',
  'a letter arrived from the mainland',
];

const LOG = Array.from(
  { length: 600 },
  (_, day) => `Day ${day + 1} brought ${WEATHER[day % WEATHER.length]}, and ${EVENTS[day % EVENTS.length]}.`,
).join(' ');

/** A chat of one question. */
export const ask = (text: string, system = 'Follow the request.'): EngineMessage[] => [
  { role: 'system', text: system },
  { role: 'user', text },
];

/** Makes a chat around a text. */
type Shape = (text: string) => EngineMessage[];

export const story: Shape = (text) => ask(`${text}\n\nWrite a long story about a lighthouse keeper.`);

/** The text that gives `shape` exactly `tokens` tokens, template included, as `session` counts them. */
export async function fitText(session: Session, tokens: number, shape: Shape): Promise<string> {
  let characters = 0;
  for (let tries = 0; tries < 50; tries++) {
    const text = LOG.slice(0, characters);
    const missing = tokens - Number(await session.countTokens(shape(text)));
    if (missing === 0) return text;
    characters += Math.abs(missing) > 2 ? 3 * missing : missing;
  }
  throw new Error(`No prompt has ${tokens} tokens.`);
}
