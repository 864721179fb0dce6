// `inbrowser/local`: a model on this device.
import { startWorker, store } from '#device';
import type {
  Backend,
  CachedModel,
  Dtype,
  EngineEvent,
  ModelNeeds,
  ModelRef,
  Priority,
  ThinkingTags,
} from '../wasm/engine.js';
import type { ModelClient } from './contract.ts';
import { coreUrl, locateAssets, type PlainOptions, plainOptions } from './local/assets.ts';
import { type Core, engineEvents, loadCore } from './local/core.ts';
import { directEngine } from './local/direct-engine.ts';
import { hostEngine } from './local/host.ts';
import { foreseeModel } from './local/model.ts';
import { createRuntime } from './local/runtime.ts';
import type { CustomEngine, Engine, EngineOptions, Port } from './local/types.ts';
import { workerEngine } from './local/worker-engine.ts';
import { modelEvents, snapshot } from './turn.ts';

export type {
  Backend,
  CachedModel,
  Capabilities,
  Dtype,
  EngineError,
  EngineEvent,
  EngineState,
  EngineUsage,
  LoadProgress,
  ModelPreset,
  ModelRef,
  Priority,
  ThinkingTags,
  WaitReason,
} from '../wasm/engine.js';
export * from './local/presets.ts';
export type { CustomEngine, Engine, EngineMessage, EngineOptions, GenerateOpts } from './local/types.ts';

/** Room for the longest chat and the largest schemas that an engine takes. */
const MAX_REQUEST_CHARS = 6_000_000;

const core = (): Promise<Core> => loadCore(coreUrl());

/** Engines whose model is in a local folder. Their `fetch` steps are no download. */
const onDisk = /* @__PURE__ */ new WeakSet<CustomEngine>();

function noteSource({ weightsBaseUrl }: PlainOptions, engine: Engine): Engine {
  if (String(weightsBaseUrl).startsWith('file:')) onDisk.add(engine);
  return engine;
}

/** An engine in a worker of its own, so that the page stays responsive. */
export function createWorkerEngine(options: EngineOptions): Engine {
  const plain = plainOptions(options);
  const assets = locateAssets(plain);
  const worker = (): Port => startWorker(assets.worker);
  return noteSource(plain, workerEngine(options, { worker, opts: { ...plain, assets }, assets }));
}

/** An engine on the calling thread: for a worker of your own, or a script. */
export function createEngine(options: EngineOptions): Engine {
  const plain = plainOptions(options);
  return noteSource(plain, directEngine(options, plain, locateAssets(plain)));
}

/** In your own worker: answers `connectWorkerEngine`. Pass `self`, or in Node `parentPort`. */
export function hostEngineInWorker(
  scope: Port,
  { factory }: { factory?: (options: EngineOptions) => CustomEngine } = {},
): { dispose(): void } {
  function resolve(opts: EngineOptions) {
    // A frame that is written by hand for a `factory` may have no `opts`.
    const options = plainOptions({ ...opts });
    return { options, assets: locateAssets(options) };
  }
  return hostEngine(scope, resolve, factory);
}

/** What `connectWorkerEngine` connects. */
export interface WorkerConnection {
  /** A worker that calls `hostEngineInWorker`. It stays yours to terminate. */
  worker: Port;
  /** The options of `createEngine`. */
  engine: EngineOptions;
  /** How long a call waits for the host to answer at all. Downloads do not count. Default: 10,000. */
  handshakeTimeoutMs?: number;
}

/** An engine that your own worker hosts. Connections with equal options share one model. */
export function connectWorkerEngine({
  worker,
  engine,
  handshakeTimeoutMs = 10_000,
}: WorkerConnection): Engine {
  const opts = plainOptions(engine);
  const timeout = Math.min(handshakeTimeoutMs, 2 ** 31 - 1);
  return noteSource(
    opts,
    workerEngine(engine, { worker, opts, assets: locateAssets(opts), handshakeTimeoutMs: timeout }),
  );
}

/**
 * An engine as a `ModelClient`. With `waitForLoad: false`, a chat waits for a cached model but not
 * for a download: it starts that, and ends with `not_ready`, or with the failure of the last load.
 * `priority` goes to the engine with each chat.
 */
export function createEngineModelClient(
  engine: CustomEngine,
  id = `local:${engine.model.modelId}`,
  { waitForLoad = true, priority }: { waitForLoad?: boolean; priority?: Priority } = {},
): ModelClient {
  return {
    id,
    get supportsTools() {
      return engine.capabilities.supportsTools;
    },
    chat(request, signal) {
      const open = async () => {
        const json = snapshot(request, MAX_REQUEST_CHARS);
        const waits = waitForLoad || onDisk.has(engine);
        return (await core()).engineChat(engine, json, waits, priority, store, signal);
      };
      return modelEvents(open());
    },
  };
}

/** Turns the `token` text between two tags into `thinking`. The engine does this for its own models. */
export function splitThinking(
  events: AsyncIterable<EngineEvent>,
  tags: ThinkingTags = {},
): AsyncIterable<EngineEvent> {
  return engineEvents(core().then((core) => core.splitThinking(events, tags)));
}

/** Turns `<tool_call>` JSON in `token` text into `tool_call`. The engine does this when given `tools`. */
export function parseToolCalls(events: AsyncIterable<EngineEvent>): AsyncIterable<EngineEvent> {
  return engineEvents(core().then((core) => core.parseToolCalls(events)));
}

/** What a model would take on this device. */
export interface ModelInspection extends ModelNeeds {
  /** The kernels that it would get. */
  backend: Backend;
}

/** What a model would take, before its download. Unless it is cached, this fetches its config. */
export async function inspectModel(options: EngineOptions): Promise<ModelInspection> {
  const plain = plainOptions(options);
  const assets = locateAssets(plain);
  const needs = await (await loadCore(assets.engine)).inspect(plain, createRuntime(assets));
  return { ...needs, ...foreseeModel(needs.threads) };
}

/** The models on this device, unfinished downloads too. */
export async function listCachedModels(): Promise<CachedModel[]> {
  return (await core()).listCached(store);
}

/** Removes a preset, or an entry of `listCachedModels`, from this device. Resolves with whether it was there. */
export async function deleteCachedModel(which: { model: ModelRef; dtype?: Dtype }): Promise<boolean> {
  return (await core()).deleteCached(which, store);
}
