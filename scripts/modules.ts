/** One WebAssembly file of the package. It lands in `pkg/wasm/<name>_bg.wasm`, beside its glue. */
export interface WasmModule {
  name: string;
  /** The crate's folder. */
  path: string;
  rustflags?: readonly string[];
  cargoArgs?: readonly string[];
  env?: NodeJS.ProcessEnv;
  /** wasm-opt's flags. Default: `-Oz`. */
  optimise?: readonly string[];
  /** Also write `<name>.factory.js`, for a module that is instantiated afresh for each use. */
  factory?: boolean;
}

const SIMD = '-Ctarget-feature=+simd128';

// Unchecked, wasm-opt merges each function into its only caller. WebKit takes over a second to optimise
// the giants that come of it, and a load waits for that.
const FOR_SPEED = ['-O2', '--one-caller-inline-max-function-size=100'];

const model: WasmModule = {
  name: 'model',
  path: 'crates/model-wasm',
  rustflags: [SIMD],
  optimise: FOR_SPEED,
  factory: true,
};

// Stable Cargo builds the standard library only when told to.
const OWN_STD = { env: { RUSTC_BOOTSTRAP: '1' }, cargoArgs: ['-Zbuild-std=std,panic_abort'] };

// A panic traps either way. This leaves out the code that would first format its message for nobody.
const SILENT_PANICS = ['-Zunstable-options', '-Cpanic=immediate-abort'];

const small = (name: string): WasmModule => ({
  ...OWN_STD,
  name,
  path: `crates/${name}-wasm`,
  rustflags: SILENT_PANICS,
});

const THREAD_SYMBOLS = ['__heap_base', '__wasm_init_tls', '__tls_size', '__tls_align', '__tls_base'];
const SHARED_MEMORY = ['--shared-memory', '--import-memory', `--max-memory=${2 ** 32}`];

// Atomics need a standard library built with them.
const threadedModel: WasmModule = {
  ...model,
  name: 'model-threads',
  ...OWN_STD,
  rustflags: [
    `${SIMD},+atomics`,
    ...SILENT_PANICS,
    ...[...SHARED_MEMORY, ...THREAD_SYMBOLS.map((symbol) => `--export=${symbol}`)].map(
      (arg) => `-Clink-arg=${arg}`,
    ),
  ],
};

// Only the kernels get the flag, so this shares its dependencies with the build above.
const relaxedModel: WasmModule = {
  ...threadedModel,
  name: 'model-relaxed',
  cargoArgs: [
    ...(threadedModel.cargoArgs ?? []),
    '-Zprofile-rustflags',
    '--config=profile.wasm.package.inbrowser-kernels.rustflags=["-Ctarget-feature=+relaxed-simd"]',
  ],
};

/** Every WebAssembly file of the package. */
export const modules: readonly WasmModule[] = [
  small('client'),
  { name: 'providers', path: 'crates/providers-wasm' },
  { name: 'relay', path: 'crates/relay-wasm' },
  small('engine'),
  { name: 'grammar', path: 'crates/grammar-wasm', optimise: FOR_SPEED, factory: true },
  { ...model, name: 'weights', path: 'crates/weights-wasm' },
  model,
  threadedModel,
  relaxedModel,
];
