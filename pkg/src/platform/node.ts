// What differs between the web and Node. `#platform` is this file or web.ts.
import { readFile } from 'node:fs/promises';

/** Fetches one of the package's own files. */
export async function fetchAsset(url: URL): Promise<Response> {
  if (url.protocol !== 'file:') return fetch(url);
  return new Response(await readFile(url), { headers: { 'content-type': 'application/wasm' } });
}
