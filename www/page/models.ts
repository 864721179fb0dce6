import { type ModelPreset, smollm2_1_7b, smollm2_135m, smollm2_360m } from 'inbrowser/local';

/** A model in the picker. */
export interface Model {
  name: string;
  note: string;
  preset: ModelPreset;
}

/** The smallest, so that the relay is ready long before a larger model has downloaded. */
export const RELAY_MODEL: Model = { name: 'SmolLM2 135M', note: 'Fastest', preset: smollm2_135m };
export const RELAY_PROVIDER = 'demo';

export const DEFAULT_MODEL: Model = { name: 'SmolLM2 360M', note: 'Balanced', preset: smollm2_360m };

export const MODELS: readonly Model[] = [
  RELAY_MODEL,
  DEFAULT_MODEL,
  { name: 'SmolLM2 1.7B', note: 'Best answers', preset: smollm2_1_7b },
];

export function downloadBytes({ preset }: Model): number {
  return Object.values(preset.files ?? {}).reduce((sum, { size }) => sum + size, 0);
}

export function formatBytes(bytes: number): string {
  return bytes < 1e9 ? `${Math.round(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
