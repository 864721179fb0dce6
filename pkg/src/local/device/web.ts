import type { Port } from '../types.ts';
import type { Device } from './device.ts';

export { fetchRange as fetchFrom } from './device.ts';
export { store } from './opfs.ts';

export const packagedWorker = (): URL => new URL('inbrowser/worker.js', import.meta.url);
export const parentPort = (): Port => self;
export const cores = (): number => navigator.hardwareConcurrency || 1;
// WebKitGTK isolates a page and still shares no memory.
export const canShareMemory = (): boolean =>
  globalThis.crossOriginIsolated === true && 'SharedArrayBuffer' in globalThis;
export const isOnline: Device['isOnline'] = () => navigator.onLine !== false;
export const mayBlock = (): boolean => typeof document === 'undefined';

export function resolveUrl(url: string | URL): string {
  return new URL(url, globalThis.document?.baseURI ?? globalThis.location?.href).href;
}

/** `setTimeout` would be clamped to 4 ms, and to a second in a hidden tab. */
export const pause: Device['pause'] = () =>
  new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });

export const joinTabs: Device['joinTabs'] = (name, hear, closed) => {
  const channel = new BroadcastChannel(`inbrowser/${name}/weights`);
  channel.onmessage = ({ data }) => hear(data);
  closed.addEventListener('abort', () => channel.close());
  return (message) => channel.postMessage(message);
};

const RECLAIM_TRIES = 20;

/**
 * A WebAssembly memory is freed only by the garbage collector, which does not run on an idle thread.
 * Large buffers make it run, and take no real memory while nothing touches them. It can take several
 * collections, and the helper threads must end first.
 */
export const reclaim: Device['reclaim'] = (memory) => provokeCollection(new WeakRef(memory), RECLAIM_TRIES);

function provokeCollection(held: WeakRef<object>, triesLeft: number): void {
  if (triesLeft === 0 || !held.deref()) return;
  // In a task of its own, since `deref` keeps the memory alive until the end of this one.
  setTimeout(() => {
    setTimeout(provokeCollection, 500, held, triesLeft - 1);
    try {
      Array.from({ length: 4 }, () => new ArrayBuffer(2 ** 28));
    } catch {
      // The collector has run before an allocation is refused.
    }
  }, 100);
}

export function startWorker(url: string): Port {
  if (new URL(url).origin === self.origin) return new Worker(url, { type: 'module' });
  // A worker's script must be of the page's origin, but may import one that is not.
  const loader = new Blob([`import ${JSON.stringify(url)};`], { type: 'text/javascript' });
  return new Worker(URL.createObjectURL(loader), { type: 'module' });
}

export const endWorker = (worker: Port): void => (worker as Worker).terminate();
export const endSelf = (): void => self.close();
export const holdWorker = (_worker: Port, _busy: boolean): void => {};

export const listen: Device['listen'] = (port, onMessage, onFailure) => {
  const worker = port as Worker & Partial<Pick<MessagePort, 'start'>>;
  const listening = new AbortController();
  worker.addEventListener('message', (event) => onMessage(event.data), listening);
  worker.addEventListener(
    'error',
    (event) => onFailure?.(event.message || 'its script did not load', !event.message),
    listening,
  );
  worker.start?.();
  return () => listening.abort();
};
