// Starts the workers that lend their threads to a model's pool.
import { holdWorker, listen, startWorker } from '#device';
import type { Port } from './types.ts';

/** A helper that has not started by now is left out of the count. It may still join. */
const START_MS = 5000;

/**
 * Asks for a helper. The model's memory follows on `port`, so that the page never holds it: it would
 * stay until the page next collects its garbage.
 */
export interface Serve {
  kind: 'serve';
  port: MessagePort;
}

/** Starts a helper from this thread. The pool works without one that does not start. */
export function spawnHelper(workerUrl: string, serve: Serve): Port | undefined {
  try {
    const helper = startWorker(workerUrl);
    listen(helper, () => {});
    holdWorker(helper, false);
    helper.postMessage(serve, [serve.port]);
    return helper;
  } catch {
    return undefined;
  }
}

let page: Port | undefined;

/**
 * Has the page start this worker's helpers, or no longer. When a worker with workers of its own is
 * terminated, Chromium can keep them all for good, and the model's memory with them.
 */
export function startHelpersThrough(port: Port | undefined): void {
  page = port;
}

/** Hands `work` to a new helper. Resolves with whether it started. */
export function startHelper(workerUrl: string, work: object, closed: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const { port1, port2: port } = new MessageChannel();
    const settle = (started: boolean): void => {
      clearTimeout(timer);
      resolve(started);
    };
    const timer = setTimeout(settle, START_MS, false);
    closed.addEventListener('abort', () => {
      settle(false);
      port1.close();
    });
    listen(port1, () => settle(true));
    holdWorker(port1, false);
    port1.postMessage(work);
    if (page) page.postMessage({ kind: 'serve', port }, [port]);
    else spawnHelper(workerUrl, { kind: 'serve', port });
  });
}
