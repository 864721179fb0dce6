// crates/kernels/tests, compiled as each of the package's builds is, and run in Chromium.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { launchChromium } from '../../scripts/browser.ts';
import { modules } from '../../scripts/modules.ts';
import { root, run } from '../../scripts/shell.ts';
import { cargoEnv, wasmTargetDir } from '../../scripts/wasm.ts';

const source = readFileSync(join(root, 'crates/kernels/tests/kernels.rs'), 'utf8');
const names = [...source.matchAll(/no_mangle\)\)\]\nfn (\w+)/g)].map(([, name]) => name);
assert.ok(names.length >= 7);

const browser = await launchChromium();
after(() => browser.close());
const page = await browser.newPage();

const RELAXED_DOT = Buffer.from([0xfd, 0x93, 0x02]);

for (const build of modules.filter(({ path }) => path === 'crates/model-wasm')) {
  const target = ['--target', 'wasm32-unknown-unknown', '--profile', 'wasm', ...(build.cargoArgs ?? [])];
  run(
    'cargo',
    ['build', '--quiet', '-p', 'inbrowser-kernels', '--example', 'kernels', ...target],
    cargoEnv(build),
  );
  const wasm = readFileSync(join(wasmTargetDir, 'examples', 'kernels.wasm'));

  describe(`the kernels of ${build.name}`, () => {
    test('use the relaxed dot product only in the relaxed build', () => {
      const shipped = readFileSync(join(root, 'pkg', 'wasm', `${build.name}_bg.wasm`));
      for (const bytes of [wasm, shipped])
        assert.equal(bytes.includes(RELAXED_DOT), build.name === 'model-relaxed');
    });
    for (const name of names) {
      // A failed assertion is a trap. `cargo test` gives its message.
      test(name.replaceAll('_', ' '), () =>
        page.evaluate(
          async ([base64, name]) => {
            const memory = new WebAssembly.Memory({ initial: 64, maximum: 65536, shared: true });
            const { instance } = await WebAssembly.instantiate(Uint8Array.fromBase64(base64), {
              env: { memory },
            });
            instance.exports[name]();
          },
          [wasm.toString('base64'), name],
        ),
      );
    }
  });
}
