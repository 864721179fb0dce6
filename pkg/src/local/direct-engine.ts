import type { Assets, PlainOptions } from './assets.ts';
import { engineFace } from './face.ts';
import { createRuntime } from './runtime.ts';
import type { Engine, EngineOptions } from './types.ts';

/** An engine on this thread. `plain` is `options` with its URLs resolved. */
export function directEngine(options: EngineOptions, plain: PlainOptions, assets: Assets): Engine {
  return engineFace(options, assets.engine, (core, emit) =>
    core.directEngine(plain, createRuntime(assets), emit),
  ).engine;
}
