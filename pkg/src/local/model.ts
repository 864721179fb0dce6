// Instantiates the best build of crates/model-wasm that runs here, and its helper threads.
import { endSelf, mayBlock, reclaim } from '#device';
import type { Backend } from '../../wasm/engine.js';
import plainGlue from '../../wasm/model.factory.js';
import relaxedGlue from '../../wasm/model-relaxed.factory.js';
import threadsGlue from '../../wasm/model-threads.factory.js';
import type { Assets } from './assets.ts';
import type { Modules } from './modules.ts';
import { startHelper } from './threads.ts';
import type { Port } from './types.ts';

const THREADED = { 'model-relaxed': relaxedGlue, 'model-threads': threadsGlue };
const PAGES_PER_MB = 16;
const HELPER_STACK_BYTES = 1 << 18;

/** A model module with nothing loaded into it. */
export interface ModelInstance {
  backend: Backend;
  memory: WebAssembly.Memory;
  /** How many threads started, the caller's included. */
  threads: Promise<number>;
  /** What the Rust core calls. */
  module: object;
}

/** What a helper thread needs. */
export interface Work {
  build: keyof typeof THREADED;
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
}

/** Safari refuses a whole module for one relaxed instruction, so a tiny one is tried first. */
function hasRelaxedSimd(): boolean {
  const header = [0, 97, 115, 109, 1, 0, 0, 0];
  const threeVectorsToOne = [1, 8, 1, 96, 3, 123, 123, 123, 1, 123, 3, 2, 1, 0];
  const relaxedDot = [10, 13, 1, 11, 0, 32, 0, 32, 1, 32, 2, 253, 147, 2, 11];
  return WebAssembly.validate(new Uint8Array([...header, ...threeVectorsToOne, ...relaxedDot]));
}

/** Phones refuse to reserve 4 GB, and some runtimes refuse shared memory of any size. */
function sharedMemory(): WebAssembly.Memory | undefined {
  for (const megabytes of [4096, 2048, 1024]) {
    try {
      return new WebAssembly.Memory({
        initial: 4 * PAGES_PER_MB,
        maximum: megabytes * PAGES_PER_MB,
        shared: true,
      });
    } catch {}
  }
  return undefined;
}

/** The threaded builds that this runtime can compile, the fastest first. */
function threadedBuilds(): (keyof typeof THREADED)[] {
  return hasRelaxedSimd() ? ['model-relaxed', 'model-threads'] : ['model-threads'];
}

const backendOf = (build?: string): Backend => (build === 'model-relaxed' ? 'relaxed-simd' : 'simd');

/** What `openModel` would give for `threads`, as far as that shows with no module loaded. */
export function foreseeModel(threads: number): { backend: Backend; threads: number } {
  const [build] = sharedMemory() ? threadedBuilds() : [];
  return { backend: backendOf(build), threads: build ? threads : 1 };
}

/** The instance lives until `closed`. */
export async function openModel(
  assets: Assets,
  modules: Modules,
  threads: number,
  closed: AbortSignal,
): Promise<ModelInstance> {
  const instance = await openBestBuild(assets, modules, threads, closed);
  closed.addEventListener('abort', () => reclaim(instance.memory));
  return instance;
}

async function openBestBuild(
  assets: Assets,
  modules: Modules,
  threads: number,
  closed: AbortSignal,
): Promise<ModelInstance> {
  for (const build of threadedBuilds()) {
    const memory = sharedMemory();
    if (!memory) break;
    const glue = THREADED[build]();
    await modules.instantiate(assets[build], (source) => glue.default({ ...source, memory }));
    if (!glue.selfCheck()) continue;

    const work: Work = { build, memory, module: glue.openPool(threads, mayBlock()) };
    const helpers = Array.from({ length: closed.aborted ? 0 : threads - 1 }, () =>
      startHelper(assets.worker, work, closed),
    );
    closed.addEventListener('abort', () => glue.closePool());
    return {
      backend: backendOf(build),
      memory,
      threads: Promise.all(helpers).then((started) => 1 + started.filter(Boolean).length),
      module: glue.open(),
    };
  }
  const glue = plainGlue();
  const { memory } = await modules.instantiate(assets.model, glue.default);
  return { backend: 'simd', memory, threads: Promise.resolve(1), module: glue.open() };
}

/** The life of a helper thread, which ends when the pool closes. */
export function serveModel({ build, module, memory }: Work, port: Port): void {
  const glue = THREADED[build]();
  glue.initSync({ module, memory, thread_stack_size: HELPER_STACK_BYTES });
  port.postMessage('serving');
  try {
    glue.serve();
  } catch {
    glue.poisonPool();
  }
  endSelf();
}
