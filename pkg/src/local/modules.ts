// An engine's WebAssembly files. Each is kept once it is here, since the engine makes a new instance
// after a trap or after it has given up its weights, and may be offline by then.
import { fetchAsset } from '#platform';
import { type Init, instantiate } from '../wasm.ts';

export interface Modules {
  instantiate<Exports>(url: string, init: Init<Exports>): Promise<Exports>;
  /** Fetches a file in the background. If that fails, its first use tries again and says why. */
  prefetch(url: string): void;
}

const isWasm = (bytes: ArrayBuffer): boolean => new TextDecoder().decode(bytes.slice(0, 4)) === '\0asm';

export function createModules(): Modules {
  const kept = new Map<string, Promise<ArrayBuffer | undefined>>();
  function keep(url: string, response: Promise<Response>): void {
    const bytes = response.then((response) => response.arrayBuffer());
    kept.set(
      url,
      bytes.then((bytes) => (isWasm(bytes) ? bytes : undefined)).catch(() => undefined),
    );
  }
  async function fetchOnce(url: URL): Promise<Response> {
    const bytes = await kept.get(url.href);
    if (bytes) return new Response(bytes, { headers: { 'content-type': 'application/wasm' } });
    // The response itself is compiled, so that the browser's code cache serves.
    const response = await fetchAsset(url);
    keep(url.href, Promise.resolve(response.clone()));
    return response;
  }
  return {
    instantiate: (url, init) =>
      instantiate(new URL(url), init, fetchOnce).catch((error: unknown) => {
        kept.delete(url);
        throw error;
      }),
    prefetch: (url) => void (kept.has(url) || keep(url, fetchAsset(new URL(url)))),
  };
}
