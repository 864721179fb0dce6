// Starts the workers that lend their threads to a model's pool.
import { endWorker, holdWorker, listen, startWorker } from '#device';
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
function spawnHelper(workerUrl: string, serve: Serve): Port | undefined {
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

/** The helpers that this page has started for one worker, and how many sessions it has there. */
interface Helpers {
  sessions: number;
  started: Port[];
}

/**
 * One session's hold on the helpers of `worker`. A helper serves an engine, which may outlive the
 * session that started it, and it ends itself with that engine. It is terminated only when the last
 * session finds it `orphaned`: its worker is gone, and cannot end it.
 */
export function holdHelpers(worker: Port): {
  start(workerUrl: string, serve: Serve): void;
  release(how: { orphaned: boolean }): void;
} {
  // Global, so that the sessions of another copy of this library count too.
  const global = globalThis as Record<symbol, WeakMap<Port, Helpers> | undefined>;
  const key = Symbol.for('inbrowser.helpers');
  global[key] ??= new WeakMap();
  const helpers = global[key].get(worker) ?? { sessions: 0, started: [] };
  global[key].set(worker, helpers);
  helpers.sessions++;
  return {
    start(workerUrl, serve) {
      const helper = spawnHelper(workerUrl, serve);
      if (helper) helpers.started.push(helper);
    },
    release({ orphaned }) {
      if (--helpers.sessions > 0) return;
      for (const helper of helpers.started.splice(0)) if (orphaned) endWorker(helper);
    },
  };
}

/** Passes `serve` to the page. False if no session is there to act on it. */
let askPage: ((serve: Serve) => boolean) | undefined;

/**
 * Has the page start this worker's helpers, or no longer. When a worker with workers of its own is
 * terminated, Chromium can keep them all for good, and the model's memory with them.
 */
export function startHelpersThrough(ask: typeof askPage): void {
  askPage = ask;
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
    const serve: Serve = { kind: 'serve', port };
    if (!askPage?.(serve)) spawnHelper(workerUrl, serve);
  });
}
