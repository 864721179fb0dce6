// The package's files. Bundlers find them by these literal URLs, so they are located on the page's
// side, and a worker is told where they are.
import { packagedWorker, resolveUrl } from '#device';
import { keepingNames } from '../turn.ts';
import type { EngineOptions } from './types.ts';

/** Absolute URLs. */
export type Assets = Record<keyof ReturnType<typeof packaged> | 'worker', string>;

function packaged() {
  return {
    engine: new URL('inbrowser/engine_bg.wasm', import.meta.url),
    weights: new URL('inbrowser/weights_bg.wasm', import.meta.url),
    grammar: new URL('inbrowser/grammar_bg.wasm', import.meta.url),
    model: new URL('inbrowser/model_bg.wasm', import.meta.url),
    'model-threads': new URL('inbrowser/model-threads_bg.wasm', import.meta.url),
    'model-relaxed': new URL('inbrowser/model-relaxed_bg.wasm', import.meta.url),
  } satisfies Record<string, URL>;
}

/** Options as they cross to a worker: plain data, with every URL absolute. */
export type PlainOptions = Omit<EngineOptions, 'onLoadProgress' | UrlOption> &
  Partial<Record<UrlOption, string>>;
type UrlOption = 'weightsBaseUrl' | 'workerUrl' | 'wasmBaseUrl';

export function plainOptions({ onLoadProgress: _, ...options }: EngineOptions): PlainOptions {
  const [weightsBaseUrl, workerUrl, wasmBaseUrl] = [
    options.weightsBaseUrl,
    options.workerUrl,
    options.wasmBaseUrl,
  ].map((url) => (url === undefined ? undefined : resolveUrl(url)));
  // JSON has no `Infinity`, and would make it the default.
  if (options.downloadRetryMs === Infinity) options.downloadRetryMs = 2 ** 32 - 1;
  // Through JSON, because a framework's state proxies cannot be posted.
  return JSON.parse(JSON.stringify({ ...keepingNames(options), weightsBaseUrl, workerUrl, wasmBaseUrl }));
}

let lastCoreUrl: string | undefined;

/** The core's URL for a call that takes no options: that of the last call that did. */
export function coreUrl(): string {
  return lastCoreUrl ?? locateAssets().engine;
}

export function locateAssets({ workerUrl, wasmBaseUrl }: Partial<PlainOptions> = {}): Assets {
  const base = wasmBaseUrl?.replace(/\/*$/, '/');
  // Next.js turns the literals into URLs whose `href` is only a path.
  const wasm = Object.entries(packaged()).map(([name, url]) => [
    name,
    base ? `${base}${name}_bg.wasm` : resolveUrl(url.href),
  ]);
  const assets: Assets = {
    ...Object.fromEntries(wasm),
    worker: workerUrl ?? resolveUrl(packagedWorker().href),
  };
  lastCoreUrl = assets.engine;
  return assets;
}
