// What differs between the web and Node. `#platform` is this file or node.ts.
import type { CaptureContext } from './platform.ts';

/** Fetches one of the package's own files. */
export function fetchAsset(url: URL): Promise<Response> {
  return fetch(url);
}

interface EdgeRuntime {
  AsyncLocalStorage?: { snapshot: CaptureContext };
  process?: { getBuiltinModule?(name: string): EdgeRuntime };
}

/** The caller's async context, for crates/js/src/task.rs. Edge servers get this build too, and have one. */
export const captureContext: CaptureContext = () => {
  const host = globalThis as EdgeRuntime;
  return (
    host.AsyncLocalStorage ?? host.process?.getBuiltinModule?.('node:async_hooks').AsyncLocalStorage
  )?.snapshot();
};
