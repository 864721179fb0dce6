// The engine's API. Its data types come from crates/contract.
import type {
  Capabilities,
  EngineError,
  EngineEvent,
  EngineSettings,
  EngineState,
  EngineUsage,
  GenerateSettings,
  LoadProgress,
  ModelPreset,
  ModelRef,
} from '../../wasm/engine.js';

/** A preset, and how to run it. */
export interface EngineOptions extends ModelPreset, Omit<EngineSettings, 'weightsBaseUrl'> {
  /** Serves the files at `<base>/<modelId>/<file>`; in Node, a folder too. Default: the hub. */
  weightsBaseUrl?: string | URL;
  /** The same as `engine.on('load', …)`. */
  onLoadProgress?: (progress: LoadProgress) => void;
  /** Where you serve a copy of the package's `worker.js`. */
  workerUrl?: string | URL;
  /** Where you serve copies of the package's `.wasm` files. */
  wasmBaseUrl?: string | URL;
}

/** One message of a chat with an engine: a `ModelMessage` that is only text. */
export interface EngineMessage {
  /** Who wrote it. */
  role: 'system' | 'user' | 'assistant';
  /** What they wrote. It never becomes a control token. */
  text: string;
}

/** The options of one answer. */
export interface GenerateOpts extends GenerateSettings {
  /** Stops the answer, which then ends with the error `aborted`. */
  signal?: AbortSignal;
}

/** What each kind of listener is told. */
export interface EngineNotices {
  state: EngineState;
  load: LoadProgress;
}

/** A model on this device. Calls that return a promise reject with an `Error` that has a `code`. */
export interface Engine {
  /** Which model it runs. */
  readonly model: ModelRef;
  /** Where it is in its life. */
  readonly state: EngineState;
  /** While the state is `loading`, the load's latest step. */
  readonly progress?: LoadProgress;
  /** While the state is `error`, the cause. */
  readonly error?: EngineError;
  /** What the model can do. */
  readonly capabilities: Capabilities;
  /** Loads the model now. Callers share one load, which stops when the last of them aborts. */
  ensureReady(options?: { signal?: AbortSignal }): Promise<void>;
  /** Adds a listener, and returns the function that removes it. */
  on<Kind extends keyof EngineNotices>(kind: Kind, handler: (value: EngineNotices[Kind]) => void): () => void;
  /**
   * Starts an answer, loading the model if need be. Answers that are asked for together run together.
   * Each ends with exactly one `usage` or one `error`. Leaving the loop stops the work.
   */
  generate(messages: readonly EngineMessage[], opts?: GenerateOpts): AsyncIterable<EngineEvent>;
  /** Reads a prefix ahead of time, in the background. It takes the options of `generate`. */
  prefill(messages: readonly EngineMessage[], opts?: GenerateOpts): Promise<EngineUsage>;
  /** Forgets what the model has read, in memory and on the device. */
  forgetContext(): Promise<void>;
  /** The `promptTokens` that `messages` would have. It loads the model. */
  countTokens(messages: readonly EngineMessage[]): Promise<number>;
  /** Ends every call with `disposed`, and frees the model and its threads. */
  dispose(): Promise<void>;
}

/** An engine of your own. It may leave out `prefill` and `forgetContext`. */
export type CustomEngine = Omit<Engine, OptionalMethod> & Partial<Pick<Engine, OptionalMethod>>;
type OptionalMethod = 'prefill' | 'forgetContext';

/** One end of a worker's channel: a `Worker`, a worker's `self`, or Node's `parentPort`. */
export interface Port {
  // biome-ignore lint/suspicious/noExplicitAny: the web and Node each have their own list type
  postMessage(message: unknown, transfer?: any): void;
}
