// Installs, builds and converts what the peers need. Each step is skipped once it is done.
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fetchModel, type HubModel } from '../../scripts/models.ts';
import { findProgram } from '../../scripts/programs.ts';
import { devCache, root, run } from '../../scripts/shell.ts';
import { buildWasm } from '../../scripts/wasm.ts';

const EXPORTER = [
  'transformers==5.27.1',
  'onnx==1.24.0',
  'onnx_ir==1.2.0',
  'onnxruntime==1.32.0',
  'onnxruntime-genai==0.18.0',
];

export function installPeers(): void {
  if (!existsSync(join(root, 'bench/peers/node_modules'))) {
    run('npm', ['ci', '--prefix', 'bench/peers', '--ignore-scripts', '--no-audit', '--no-fund']);
  }
}

/** Builds stock candle at full optimisation, and returns the folder that it is in. */
export function buildStock(): string {
  const folder = join(root, 'bench/stock/pkg');
  buildWasm(
    {
      name: 'stock',
      path: 'bench/stock',
      rustflags: ['-Ctarget-feature=+simd128'],
      cargoArgs: ['--config=profile.wasm.opt-level=3'],
      optimise: ['-O3'],
    },
    folder,
  );
  // The lint cannot check these files, since it runs without the peers.
  run('tsc', ['--project', 'bench/peers']);
  return folder;
}

/** The prefix of a Python with the ONNX exporter. conda-forge's torch is far smaller than PyPI's. */
function exporterPrefix(): string {
  const prefix = join(devCache, 'onnx-env');
  if (!existsSync(join(prefix, 'bin/transformers'))) {
    const micromamba = findProgram('micromamba');
    if (!micromamba) throw new Error('Converting to ONNX needs micromamba. Install it, or pass --weights.');
    run(micromamba, ['create', '-y', '-p', prefix, '-c', 'conda-forge', 'python=3.12', 'pytorch-cpu', 'pip']);
    run(join(prefix, 'bin/python'), ['-m', 'pip', 'install', '--quiet', ...EXPORTER]);
  }
  return prefix;
}

/** The path of `model` as a Transformers.js folder. The first call fetches and converts it. */
export async function toOnnx(model: HubModel): Promise<string> {
  const path = join(devCache, 'onnx', basename(model.modelId));
  if (!existsSync(path)) {
    const [prefix, partial] = [exporterPrefix(), `${path}.${crypto.randomUUID()}.part`];
    mkdirSync(dirname(path), { recursive: true });
    run(join(prefix, 'bin/python'), ['bench/peers/to_onnx.py', await fetchModel(model), partial], {
      LD_LIBRARY_PATH: join(prefix, 'lib'),
    });
    renameSync(partial, path);
  }
  return path;
}
