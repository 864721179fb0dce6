import type { EngineCore, EngineError, EngineState, LoadProgress } from '../../wasm/engine.js';
import type { CodedError } from '../error.ts';
import { keepingNames, snapshot } from '../turn.ts';
import { type Core, engineEvents, loadCore } from './core.ts';
import type { Engine, EngineMessage, EngineOptions, GenerateOpts } from './types.ts';

type Identity = Pick<Engine, 'model' | 'capabilities'>;
type Notice =
  ['state', EngineState] | ['load', LoadProgress] | ['identity', Identity] | ['error', EngineError];

/** How an engine's core is made, once its WebAssembly is here. */
export type OpenCore = (core: Core, emit: (...notice: Notice) => void) => EngineCore;

export interface Face {
  engine: Engine;
  /** Makes the core now. Otherwise the first call does. */
  open(): Promise<unknown>;
}

/** An `Engine`: what must answer at once is kept here, and the rest waits for the core. */
export function engineFace(options: EngineOptions, coreUrl: string, open: OpenCore): Face {
  const contextWindow = Math.min(options.capabilities?.contextWindow, options.contextWindow ?? Infinity);
  let identity: Identity = { model: options.model, capabilities: { ...options.capabilities, contextWindow } };
  let state: EngineState = 'idle';
  let progress: LoadProgress | undefined;
  let lastError: EngineError | undefined;
  const listeners = new Set<{ kind: string; handler: (value: never) => void }>();

  function emit(...[kind, value]: Notice): void {
    if (state === 'disposed' || value === state) return;
    if (kind === 'state') [state, progress] = [value, undefined];
    if (kind === 'load') progress = value;
    if (kind === 'error') lastError = value;
    if (kind === 'identity') identity = value;
    if (kind === 'load' && value.phase === 'init') {
      identity = {
        ...identity,
        capabilities: { ...identity.capabilities, contextWindow: value.contextWindow },
      };
    }
    for (const listener of [...listeners]) {
      try {
        if (listener.kind === kind) listener.handler(value as never);
      } catch (error) {
        console.error(`An inbrowser "${kind}" listener threw:`, error);
      }
    }
  }

  let made: EngineCore | undefined;
  async function core(): Promise<EngineCore> {
    const loaded = await loadCore(coreUrl).catch((error: CodedError) => {
      emit('error', { code: error.code, message: error.message, retryable: true });
      emit('state', 'error');
      throw error;
    });
    made ??= open(loaded, emit);
    return made;
  }

  let disposing: Promise<void> | undefined;
  const engine: Engine = {
    get model() {
      return identity.model;
    },
    get capabilities() {
      return identity.capabilities;
    },
    get state() {
      return state;
    },
    get progress() {
      return progress;
    },
    get error() {
      return state === 'error' ? lastError : undefined;
    },
    on(kind, handler) {
      const listener = { kind, handler };
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
    ensureReady: async (options) => (await core()).ensureReady(options?.signal),
    generate(messages, opts) {
      const open = async () => {
        const request = copyRequest(messages, opts);
        return (await core()).generate(...request);
      };
      return engineEvents(open());
    },
    async prefill(messages, opts) {
      const request = copyRequest(messages, opts);
      return (await core()).prefill(...request);
    },
    forgetContext: async () => (await core()).forgetContext(),
    async countTokens(messages) {
      const chat = copyMessages(messages);
      return (await core()).countTokens(chat);
    },
    dispose() {
      disposing ??= core().then(
        (core) => core.dispose(),
        () => {},
      );
      emit('state', 'disposed');
      return disposing;
    },
  };
  if (options.onLoadProgress) engine.on('load', options.onLoadProgress);
  return { engine, open: core };
}

/** The arguments of the core's `generate` and `prefill`, as they are now. */
function copyRequest(messages: readonly EngineMessage[], opts?: GenerateOpts) {
  const { signal, ...settings } = opts ?? {};
  return [copyMessages(messages), snapshot({ opts: keepingNames(settings) }), signal] as const;
}

/** A copy of a chat, since it is read later and the caller may go on changing it. */
function copyMessages<Messages>(messages: Messages): Messages {
  return Array.isArray(messages) ? (messages.map((message) => ({ ...message })) as Messages) : messages;
}
