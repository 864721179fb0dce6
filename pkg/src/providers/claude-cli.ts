import type { ModelClient } from '../contract.ts';
import { type ClaudeOptions, providerClient, SUBSCRIPTION } from './provider.ts';
import { runProgram } from './run-program.ts';

export type { ClaudeOptions };

/**
 * The `claude` program, on its own login or on a non-empty `apiKey`. Not for browsers.
 * A subscription is for its owner's own use.
 */
export const claudeCliModelClient = /* @__PURE__ */ Object.assign(
  (options: ClaudeOptions): ModelClient => providerClient('claude-cli', options, runProgram),
  SUBSCRIPTION,
);
