// What differs between the web and Node. `#platform` is this file or node.ts.

/** Fetches one of the package's own files. */
export function fetchAsset(url: URL): Promise<Response> {
  return fetch(url);
}
