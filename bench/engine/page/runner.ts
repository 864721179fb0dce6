// What every contestant looks like from the page.
import type { Dtype, EngineMessage, GenerateOpts, ModelPreset } from '../../../pkg/src/local.ts';

export type EngineName = 'inbrowser' | 'stock candle' | 'Transformers.js' | 'wllama';

/** One engine with one model. */
export interface Contestant {
  engine: EngineName;
  size: '135M' | '360M' | '1.7B';
  dtype: Dtype;
  threads: number;
  /** Relaxed SIMD is refused, as in Safari. */
  plain?: boolean;
  /** It is the build that `--baseline` names. */
  baseline?: boolean;
}

/** What one row needs of a contestant beyond the usual. */
export interface Extras {
  /** How many answers are asked for at once. Only wllama has to be told. */
  slots?: number;
  /** Our engine's option of this name. */
  persistContext?: boolean;
}

/** A contestant, and its model as our engine names it. */
export interface Setup extends Contestant, Extras {
  preset: ModelPreset;
}

/** One answer. It is greedy, and only our engine reads `opts`. */
export interface Job {
  messages: EngineMessage[];
  tokens: number;
  opts?: GenerateOpts;
}

/** Several greedy answers of one length. */
export interface Batch {
  chats: EngineMessage[][];
  tokens: number;
}

/** What an engine says that it did. */
export interface Counts {
  promptTokens: number;
  cachedTokens: number;
  outputTokens: number;
  text: string;
}

/** A loaded engine. */
export interface Runner {
  /** Calls `onToken` whenever output arrives. */
  answer(job: Job, onToken: () => void): Promise<Counts>;
  /** For an engine that runs answers together only if it gets them in one call. `onToken` is for them all. */
  answerBatch?(batch: Batch, onToken: () => void): Promise<Counts[]>;
  countTokens?(messages: EngineMessage[]): Promise<number>;
  forgetContext?(): Promise<void>;
}

/** What each contestant's module exports as `open`. */
export type Open = (setup: Setup) => Promise<Runner>;

/** Where the site serves a model's GGUF file. */
export const ggufUrl = ({ preset, dtype }: Setup): string => `/gguf/${preset.model.modelId}/${dtype}_0.gguf`;
