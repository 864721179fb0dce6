import { canShareMemory, cores, fetchFrom, isOnline, pause, store } from '#device';
import grammarGlue from '../../wasm/grammar.factory.js';
import weightsGlue from '../../wasm/weights.factory.js';
import { type Init, instantiate } from '../wasm.ts';
import type { Assets } from './assets.ts';
import type { Device } from './device/device.ts';
import { type ModelInstance, openModel } from './model.ts';

/** What the Rust core cannot do for itself: see runtime.rs in crates/engine-wasm and crates/download. */
export interface Runtime extends Pick<Device, 'fetchFrom' | 'isOnline' | 'pause' | 'store'> {
  cores: number;
  canShareMemory: boolean;
  openModel(threads: number, closed: AbortSignal): Promise<ModelInstance>;
  openWeights(): Promise<object>;
  openGrammar(): Promise<object>;
}

async function open<Glue extends { default: Init }>(url: string, glue: Glue): Promise<Glue> {
  await instantiate(new URL(url), glue.default);
  return glue;
}

export function createRuntime(assets: Assets): Runtime {
  return {
    cores: cores(),
    canShareMemory: canShareMemory(),
    fetchFrom,
    isOnline,
    pause,
    store,
    openModel: (threads, closed) => openModel(assets, threads, closed),
    openWeights: async () => (await open(assets.weights, weightsGlue())).open(),
    openGrammar: () => open(assets.grammar, grammarGlue()),
  };
}
