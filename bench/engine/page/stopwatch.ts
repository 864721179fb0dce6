// The page's script. It times every contestant in the same way, by when its output arrives here.
import { measureQuality } from './quality.ts';
import { connect } from './remote.ts';
import type { Counts, EngineName, Job, Open, Runner, Setup } from './runner.ts';

/** An answer, and when things happened, in milliseconds since the page's navigation began. */
export interface Timed extends Counts {
  asked: number;
  firstToken: number;
  lastToken: number;
}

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

const stopwatch = {
  async open(setup: Setup): Promise<void> {
    if (!crossOriginIsolated) throw new Error('The page is not cross-origin isolated.');
    runner = await engines[setup.engine](setup);
  },

  async answer(job: Job): Promise<Timed> {
    const arrivals: number[] = [];
    const asked = performance.now();
    const counts = await runner.answer(job, () => arrivals.push(performance.now()));
    return { ...counts, asked, firstToken: Math.min(...arrivals), lastToken: Math.max(...arrivals) };
  },

  countTokens: (messages: Job['messages']): Promise<number> | undefined => runner.countTokens?.(messages),
  forgetContext: (): Promise<void> | undefined => runner.forgetContext?.(),
  measureQuality,
};

/** What the page offers as `globalThis.stopwatch`. */
export type Stopwatch = typeof stopwatch;

Object.assign(globalThis, { stopwatch });
