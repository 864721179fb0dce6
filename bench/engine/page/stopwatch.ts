// The page's script. It times every contestant in the same way, by when its output arrives here.
import { measureQuality } from './quality.ts';
import { connect } from './remote.ts';
import type { Batch, Counts, EngineName, Job, Open, Runner, Setup } from './runner.ts';

/** When things happened, in milliseconds since the page's navigation began. */
interface Times {
  asked: number;
  firstToken: number;
  lastToken: number;
}

/** An answer, and its times. */
export type Timed = Counts & Times;

const inPage =
  (url: string): Open =>
  async (setup) =>
    (await import(url)).open(setup);
const inWorker =
  (url: string): Open =>
  (setup) =>
    connect(url, setup);

const engines: Record<EngineName, Open> = {
  inbrowser: inPage('/bench/inbrowser.js'),
  wllama: inPage('/bench/wllama.js'),
  'stock candle': inWorker('/bench/stock.js'),
  'Transformers.js': inWorker('/bench/transformers.js'),
};

let runner: Runner;

async function time<Result>(run: (onToken: () => void) => Promise<Result>): Promise<[Result, Times]> {
  const arrivals: number[] = [];
  const asked = performance.now();
  const result = await run(() => arrivals.push(performance.now()));
  return [result, { asked, firstToken: Math.min(...arrivals), lastToken: Math.max(...arrivals) }];
}

async function answer(job: Job): Promise<Timed> {
  const [counts, times] = await time((onToken) => runner.answer(job, onToken));
  return { ...counts, ...times };
}

const stopwatch = {
  async open(setup: Setup): Promise<void> {
    if (!crossOriginIsolated) throw new Error('The page is not cross-origin isolated.');
    runner = await engines[setup.engine](setup);
  },

  answer,

  async oneAfterAnother({ chats, tokens }: Batch, opts?: Job['opts']): Promise<Timed[]> {
    const answers: Timed[] = [];
    for (const messages of chats) answers.push(await answer({ messages, tokens, opts }));
    return answers;
  },

  async atOnce({ chats, tokens }: Batch, opts?: Job['opts']): Promise<Timed[]> {
    const { answerBatch } = runner;
    if (!answerBatch) return Promise.all(chats.map((messages) => answer({ messages, tokens, opts })));
    const [answers, times] = await time((onToken) => answerBatch({ chats, tokens }, onToken));
    return answers.map((counts) => ({ ...counts, ...times }));
  },

  countTokens: (messages: Job['messages']): Promise<number> | undefined => runner.countTokens?.(messages),
  forgetContext: (): Promise<void> | undefined => runner.forgetContext?.(),
  measureQuality,
};

/** What the page offers as `globalThis.stopwatch`. */
export type Stopwatch = typeof stopwatch;

Object.assign(globalThis, { stopwatch });
