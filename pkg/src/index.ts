// `inbrowser`: the contract that every model shares, and helpers that work on any of them.
export { type FallbackOptions, type ModelErrorEvent, withFallback, withRetry } from './compose.ts';
export type * from './contract.ts';
export { sumModelUsage } from './usage.ts';
