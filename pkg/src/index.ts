// `inbrowser`: the contract that every model shares, and helpers that work on any of them.
export type * from './contract.ts';
export { type FallbackOptions, type ModelErrorEvent, withFallback } from './fallback.ts';
export { withRetry } from './retry.ts';
export { sumModelUsage } from './usage.ts';
