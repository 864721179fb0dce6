import { fetchAsset } from '#platform';

/** The `init` function that wasm-pack's glue exports. */
type Init = (source: { module_or_path: Response }) => Promise<unknown>;

/** Fetches and instantiates a module. A failure has the code `wasm_unavailable`. */
export async function instantiate(url: URL, init: Init): Promise<void> {
  try {
    await init({ module_or_path: await fetchAsset(url) });
  } catch (cause) {
    const message =
      `Could not load ${url}: ${cause instanceof Error ? cause.message : cause}. Check that the file is ` +
      `served, and that a Content-Security-Policy allows 'wasm-unsafe-eval' in script-src.`;
    throw Object.assign(new Error(message, { cause }), { code: 'wasm_unavailable' });
  }
}

/** A loader that instantiates a module on its first call, and tries again after a failure. */
export function loadOnce(init: Init): (url: URL) => Promise<void> {
  let loading: Promise<void> | undefined;
  return (url) => {
    loading ??= instantiate(url, init).catch((error: unknown) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
}
