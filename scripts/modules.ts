/** One WebAssembly file of the package. It lands in `pkg/wasm/<name>_bg.wasm`, beside its glue. */
export interface WasmModule {
  name: string;
  /** The crate's folder. */
  path: string;
  rustflags?: readonly string[];
  cargoArgs?: readonly string[];
  env?: NodeJS.ProcessEnv;
  /** wasm-opt's level. Default: `-Oz`. */
  optimise?: string;
}

/** Every WebAssembly file of the package. */
export const modules: readonly WasmModule[] = [{ name: 'client', path: 'crates/client-wasm' }];
