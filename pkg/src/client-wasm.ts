import init, * as wasm from '../wasm/client.js';
import { loadOnce } from './wasm.ts';

const load = /* @__PURE__ */ loadOnce(init);

/** The functions of crates/client-wasm, loaded on first use. */
export async function clientWasm(): Promise<typeof wasm> {
  await load(new URL('inbrowser/client_bg.wasm', import.meta.url));
  return wasm;
}
