import init, * as wasm from '../../wasm/relay.js';
import { codedError } from '../error.ts';
import { loadOnce } from '../wasm.ts';

const load = /* @__PURE__ */ loadOnce(init);

/** The classes of crates/relay-wasm, loaded on first use. */
export async function relayWasm(): Promise<typeof wasm> {
  await load(new URL('inbrowser/relay_bg.wasm', import.meta.url));
  return wasm;
}

/** Throws for options that can never work. */
export function refuse(message: string): never {
  throw codedError('bad_request', message);
}
