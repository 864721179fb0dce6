import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fetchModel, type HubModel } from './models.ts';
import { devCache, root, run } from './shell.ts';

/** The path of a model's reference chats: what Hugging Face transformers answers, greedily, in f32. */
export function referencePath({ modelId }: HubModel): string {
  const name = modelId.toLowerCase().replace(/^.*\/|-instruct$/g, '');
  return join(root, 'tests', 'fixtures', 'reference', `${name}.json`);
}

/** The path of stock candle's f32 logits at every step of those chats. The first call computes them. */
export async function oraclePath(model: HubModel): Promise<string> {
  const path = join(devCache, 'oracle', `${model.revision}.f32`);
  if (!existsSync(path)) {
    const partial = `${path}.${crypto.randomUUID()}.part`;
    mkdirSync(dirname(path), { recursive: true });
    const args = [await fetchModel(model), referencePath(model), partial];
    // With the whole workspace's features, this shares its build with `cargo test`.
    run('cargo', ['run', '--quiet', '--example', 'oracle', '--', ...args]);
    renameSync(partial, path);
  }
  return path;
}
