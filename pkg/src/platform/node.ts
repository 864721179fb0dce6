// What differs between the web and Node. `#platform` is this file or web.ts.
import { AsyncResource } from 'node:async_hooks';
import { readFile } from 'node:fs/promises';
import type { CaptureContext } from './platform.ts';

/** Fetches one of the package's own files. */
export async function fetchAsset(url: URL): Promise<Response> {
  if (url.protocol !== 'file:') return fetch(url);
  return new Response(await readFile(url), { headers: { 'content-type': 'application/wasm' } });
}

/** The caller's async context, for crates/js/src/task.rs. `AsyncLocalStorage.snapshot` costs far more. */
export const captureContext: CaptureContext = () => {
  const resource = new AsyncResource('inbrowser');
  return (work) => resource.runInAsyncScope(work);
};
