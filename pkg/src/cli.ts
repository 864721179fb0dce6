#!/usr/bin/env node
// `npx inbrowser pack`: writes a model in its packed form, for a static host.
import { existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import type { Dtype, LoadProgress } from '../wasm/engine.js';
import { locateAssets, plainOptions } from './local/assets.ts';
import { loadCore } from './local/core.ts';
import { definePreset, smollm2_1_7b, smollm2_135m, smollm2_360m } from './local/presets.ts';
import { createRuntime } from './local/runtime.ts';
import type { EngineOptions } from './local/types.ts';

const USAGE = `Usage: inbrowser pack <hub id | folder | file.gguf> --out DIR [options]

Writes manifest.json and its shards to DIR.

  --dtype q8|q4    how to hold the weights (default: q8)
  --revision REV   the hub's commit, tag or branch
  --file NAME      a GGUF file in the hub repository`;

function source(name: string, revision?: string, file?: string): EngineOptions {
  if (existsSync(name)) {
    const path = resolve(name);
    const [folder, gguf] = statSync(path).isDirectory() ? [path, file] : [dirname(path), basename(path)];
    return {
      ...definePreset({ model: { modelId: basename(folder), file: gguf } }),
      weightsBaseUrl: dirname(folder),
    };
  }
  if (!/^[\w-][\w.-]*\/[\w.-]+$/.test(name)) throw new Error(`${name} is no file or folder, and no hub id.`);
  const preset = [smollm2_135m, smollm2_360m, smollm2_1_7b].find(({ model }) => model.modelId === name);
  return (!revision && !file && preset) || definePreset({ model: { modelId: name, revision, file } });
}

function showProgress(_: 'load', progress: LoadProgress): void {
  if (progress.phase !== 'fetch' || !process.stderr.isTTY) return;
  const bar = '█'.repeat(Math.round(progress.fraction * 30)).padEnd(30, '░');
  const note = progress.waiting
    ? ` (waiting for the ${progress.waiting === 'server' ? 'server' : 'network'})`
    : '';
  process.stderr.write(`\r\x1b[K${bar} ${Math.floor(progress.fraction * 100)}% ${progress.file}${note}`);
}

async function main(): Promise<void> {
  const text = { type: 'string' } as const;
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { out: text, dtype: text, revision: text, file: text, help: { type: 'boolean', short: 'h' } },
  });
  const { out, dtype = 'q8' } = values;
  const [command, name, ...extra] = positionals;
  if (values.help) return console.log(USAGE);
  if (command !== 'pack' || !name || !out || extra.length > 0) throw new Error(USAGE);

  let bytes = 0;
  const write = (file: string, content: Uint8Array | string): void => {
    mkdirSync(out, { recursive: true });
    writeFileSync(join(out, file), content);
    bytes += content.length;
  };
  const assets = locateAssets();
  const options = plainOptions({ ...source(name, values.revision, values.file), dtype: dtype as Dtype });
  write(
    'manifest.json',
    await (await loadCore(assets.engine)).pack(options, createRuntime(assets), showProgress, write),
  );

  if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
  console.log(
    `Wrote ${Math.ceil(bytes / 1e6)} MB to ${out}. Serve it as <weightsBaseUrl>/${basename(resolve(out))}, with:`,
  );
  console.log(`  model: { modelId: '${basename(resolve(out))}', file: 'manifest.json' }`);
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
