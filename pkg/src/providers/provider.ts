import init, { chat, type Kind } from '../../wasm/providers.js';
import type { ModelClient } from '../contract.ts';
import { keepingNames, modelEvents, snapshot } from '../turn.ts';
import { loadOnce } from '../wasm.ts';
import type { runProgram } from './run-program.ts';

/** Which model to call, and as whom. */
export interface ProviderOptions {
  /** The provider's name for the model. */
  model: string;
  /** The provider's key. In a page, use only a key that belongs to its visitor. */
  apiKey?: string;
  /** Replaces the vendor's address. */
  baseUrl?: string;
}

/** The options of the providers that run the `claude` program. */
export interface ClaudeOptions extends ProviderOptions {
  /** The program. Default: `claude` on `PATH`. */
  claudePath?: string;
  /** When to kill the program. Default: 600000. */
  timeoutMs?: number;
}

/** Tells a relay that a factory needs no key, and spends the operator's login. */
export const SUBSCRIPTION = { keyless: true, subscription: true } as const;

const load = /* @__PURE__ */ loadOnce(init);

/** A client for a provider in crates/providers. Those that `run` a program use its login, and no tools. */
export function providerClient(kind: Kind, options: ProviderOptions, run?: typeof runProgram): ModelClient {
  return {
    id: `${kind}:${options?.model}`,
    supportsTools: !run,
    subscription: Boolean(run),
    chat(request, signal) {
      const open = async () => {
        const json = snapshot({ kind, options: keepingNames(options), request });
        // Relative to pkg/dist, where this is bundled.
        await load(new URL('inbrowser/providers_bg.wasm', import.meta.url));
        return chat(new TextEncoder().encode(json), signal, run);
      };
      return modelEvents(open());
    },
  };
}
