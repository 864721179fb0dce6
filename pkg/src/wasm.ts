import { fetchAsset } from '#platform';
import { codedError } from './error.ts';

/** The `init` function that wasm-pack's glue exports. */
export type Init<Exports = unknown> = (source: { module_or_path: Response }) => Promise<Exports>;

/** Fetches and instantiates a module. A failure has the code `wasm_unavailable`. */
export async function instantiate<Exports>(
  url: URL,
  init: Init<Exports>,
  fetch = fetchAsset,
): Promise<Exports> {
  try {
    const response = await fetch(url);
    // A single-page host answers every unknown path with its index page.
    if (response.ok && response.headers.get('content-type')?.startsWith('text/html')) {
      throw new Error('the server sent an HTML page in its place');
    }
    return await init({ module_or_path: response });
  } catch (cause) {
    const message =
      `Could not load ${url}: ${cause instanceof Error ? cause.message : cause}. Check that the file is ` +
      `served, and that a Content-Security-Policy allows 'wasm-unsafe-eval' in script-src.`;
    throw codedError('wasm_unavailable', message, { cause });
  }
}

/** A loader that instantiates a module on its first call, and tries again after a failure. */
export function loadOnce(init: Init): (url: URL) => Promise<unknown> {
  let loading: Promise<unknown> | undefined;
  return (url) => {
    loading ??= instantiate(url, init).catch((error: unknown) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
}
