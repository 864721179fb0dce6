import { join } from 'node:path';
import { devCache, output, run } from './shell.ts';

const WASM_PACK = '0.15.0';

function installCrate(crate: string, program: string, version: string): void {
  if (output(program, ['--version'])?.includes(version)) return;
  // Unoptimised, these build in a third of the time and still run fast enough.
  const flags = ['--debug', '--locked', '--force', '--root', join(devCache, 'tools')];
  run('cargo', ['install', ...flags, `${crate}@${version}`]);
}

/** Installs what a wasm build needs beside Rust and Node. */
export function installToolchain(): void {
  const installed = output('rustup', ['component', 'list', '--installed']);
  if (!installed) throw new Error('The build needs rustup. Install Rust from https://rustup.rs.');
  if (!installed.includes('wasm32-unknown-unknown'))
    run('rustup', ['target', 'add', 'wasm32-unknown-unknown']);
  if (!installed.includes('rust-src')) run('rustup', ['component', 'add', 'rust-src']);

  // The bindgen program and library must be the same version.
  const bindgen = output('cargo', ['pkgid', 'wasm-bindgen'])?.trim().split('@').at(-1);
  if (!bindgen) throw new Error('Cargo could not read the workspace. Run `rustup update`.');
  installCrate('wasm-bindgen-cli', 'wasm-bindgen', bindgen);
  installCrate('wasm-pack', 'wasm-pack', WASM_PACK);
}
