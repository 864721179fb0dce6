import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fetchModel, type HubModel } from './models.ts';
import { devCache, run } from './shell.ts';

/** How a GGUF file stores its weights. */
export type GgufType = 'f16' | 'q8_0' | 'q4_0';

const LIBRARIES = ['gguf==0.19.0', 'ml_dtypes==0.7.0', 'safetensors==0.8.0'];

/** The path of a Python that has the converter's libraries. */
function converterPython(): string {
  const venv = join(devCache, 'gguf-venv');
  const [python, installed] = [join(venv, 'bin', 'python'), join(venv, 'installed')];
  if (!existsSync(installed)) {
    run('python3', ['-m', 'venv', '--clear', venv]);
    run(python, ['-m', 'pip', 'install', '--quiet', ...LIBRARIES]);
    writeFileSync(installed, '');
  }
  return python;
}

/** The path of `model` as a GGUF file. The first call fetches and converts it. */
export async function toGguf(model: HubModel, type: GgufType): Promise<string> {
  const path = join(devCache, 'gguf', `${basename(model.modelId)}-${type}.gguf`);
  if (!existsSync(path)) {
    const partial = `${path}.${crypto.randomUUID()}.part`;
    mkdirSync(dirname(path), { recursive: true });
    run(converterPython(), ['bench/peers/to_gguf.py', await fetchModel(model), partial, type]);
    renameSync(partial, path);
  }
  return path;
}
