import { createWriteStream, existsSync, rmSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ReadableStream } from 'node:stream/web';
import { devCache } from './shell.ts';

const HUB = process.env.HF_ENDPOINT ?? 'https://huggingface.co';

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

/** A file on its way into the folder. It grows at `partial`, and is at `path` once `done` resolves. */
export interface Download {
  path: string;
  partial: string;
  done: Promise<void>;
}

/** Starts to fetch one file of a model, unless the folder has it. */
export function startDownload({ modelId, revision = 'main' }: HubModel, file: string): Download {
  const path = join(modelsDir, modelId, file);
  const partial = `${path}.${crypto.randomUUID()}.part`;
  const discard = (): void => rmSync(partial, { force: true });
  async function download(): Promise<void> {
    const url = `${HUB}/${modelId}/resolve/${revision}/${file}`;
    console.error(`Fetching ${url}`);
    const response = await fetch(url);
    if (!response.ok || !response.body) throw new Error(`${url} answered ${response.status}`);
    await mkdir(dirname(path), { recursive: true });
    process.once('exit', discard);
    await pipeline(Readable.fromWeb(response.body as ReadableStream), createWriteStream(partial));
    await rename(partial, path);
  }
  if (existsSync(path)) return { path, partial, done: Promise.resolve() };
  const done = download().finally(() => {
    process.off('exit', discard);
    discard();
  });
  return { path, partial, done };
}

/** Fetches one file of a model unless the folder has it, and returns its path. */
export async function fetchModelFile(model: HubModel, file: string): Promise<string> {
  const { path, done } = startDownload(model, file);
  await done;
  return path;
}

/** Fetches a whole model unless the folder has it, and returns its folder. */
export async function fetchModel(model: HubModel): Promise<string> {
  await Promise.all(MODEL_FILES.map((file) => fetchModelFile(model, file)));
  return join(modelsDir, model.modelId);
}
