import { canShareMemory, cores, fetchFrom, isOnline, joinTabs, pause, store } from '#device';
import grammarGlue from '../../wasm/grammar.factory.js';
import weightsGlue from '../../wasm/weights.factory.js';
import type { Init } from '../wasm.ts';
import type { Assets } from './assets.ts';
import type { Device } from './device/device.ts';
import { type ModelInstance, openModel } from './model.ts';
import { createModules } from './modules.ts';

/** What the Rust core cannot do for itself: see runtime.rs in crates/engine-wasm and crates/download. */
export interface Runtime extends Pick<Device, 'fetchFrom' | 'isOnline' | 'joinTabs' | 'pause' | 'store'> {
  cores: number;
  canShareMemory: boolean;
  openModel(threads: number, closed: AbortSignal): Promise<ModelInstance>;
  openWeights(): Promise<object>;
  openGrammar(): Promise<object>;
  /** Fetches what a ready engine may need later, so that it works offline. */
  prefetch(): void;
}

export function createRuntime(assets: Assets): Runtime {
  const modules = createModules();
  async function open(url: string, glue: { default: Init; open(): object }): Promise<object> {
    await modules.instantiate(url, glue.default);
    return glue.open();
  }
  return {
    cores: cores(),
    canShareMemory: canShareMemory(),
    fetchFrom,
    isOnline,
    joinTabs,
    pause,
    store,
    openModel: (threads, closed) => openModel(assets, modules, threads, closed),
    openWeights: () => open(assets.weights, weightsGlue()),
    openGrammar: () => open(assets.grammar, grammarGlue()),
    prefetch: () => modules.prefetch(assets.grammar),
  };
}
