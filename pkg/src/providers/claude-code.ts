import type { ModelClient } from '../contract.ts';
import { type ClaudeOptions, providerClient, SUBSCRIPTION } from './provider.ts';
import { runProgram } from './run-program.ts';

/** `apiKey` is accepted, as every factory must, and never used. */
export interface ClaudeCodeOptions extends ClaudeOptions {
  /** Replaces the program's own login. `claude setup-token` makes one. */
  oauthToken?: string;
}

/** The `claude` program, always on a subscription, which is for its owner's own use. Not for browsers. */
export const claudeCodeModelClient = /* @__PURE__ */ Object.assign(
  (options: ClaudeCodeOptions): ModelClient => providerClient('claude-code', options, runProgram),
  SUBSCRIPTION,
);
