import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ReadableStream } from 'node:stream/web';
import { devCache } from './shell.ts';

/** The folder of fetched models, laid out as `weightsBaseUrl` expects: `<modelId>/<file>`. */
export const modelsDir: string = join(devCache, 'models');

/** The files that make a model. */
export const MODEL_FILES: readonly string[] = [
  'config.json',
  'generation_config.json',
  'tokenizer_config.json',
  'tokenizer.json',
  'model.safetensors',
];

/** A model on the hub, as a preset names it. */
export interface HubModel {
  modelId: string;
  revision?: string;
}

/** Fetches one file of a model unless the folder has it, and returns its path. */
export async function fetchModelFile(
  { modelId, revision = 'main' }: HubModel,
  file: string,
): Promise<string> {
  const path = join(modelsDir, modelId, file);
  if (existsSync(path)) return path;
  const url = `https://huggingface.co/${modelId}/resolve/${revision}/${file}`;
  console.error(`Fetching ${url}`);
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}`);
  await mkdir(dirname(path), { recursive: true });
  const partial = `${path}.${crypto.randomUUID()}.part`;
  await pipeline(Readable.fromWeb(response.body as ReadableStream), createWriteStream(partial));
  await rename(partial, path);
  return path;
}

/** Fetches a whole model unless the folder has it, and returns its folder. */
export async function fetchModel(model: HubModel): Promise<string> {
  await Promise.all(MODEL_FILES.map((file) => fetchModelFile(model, file)));
  return join(modelsDir, model.modelId);
}
