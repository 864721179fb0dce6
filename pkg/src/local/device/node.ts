import type { EventEmitter } from 'node:events';
import { open } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { parentPort as parent, Worker } from 'node:worker_threads';
import type { Port } from '../types.ts';
import { type Device, fetchRange } from './device.ts';

export { store } from './cache-folder.ts';

// `.mjs`, since a bundler may copy it to a folder where `.js` means CommonJS.
export const packagedWorker = (): URL => new URL('inbrowser/worker.mjs', import.meta.url);
export const parentPort = (): Port => parent as Port;
export const cores = (): number => availableParallelism();
export const canShareMemory = (): boolean => true;
// Node is not told when the network goes.
export const isOnline: Device['isOnline'] = () => true;
export const mayBlock = (): boolean => true;
export const pause: Device['pause'] = () => setImmediate();

// Node has no tabs, and a server's engine must not wait for its weights.
export const joinTabs: Device['joinTabs'] = () => () => {};
export const reclaim: Device['reclaim'] = () => {};

/** What has no scheme is a path. A scheme has two letters or more, unlike a Windows drive. */
export function resolveUrl(url: string | URL): string {
  return /^[a-z]{2,}:/i.test(String(url)) ? String(url) : pathToFileURL(String(url)).href;
}

export const fetchFrom: Device['fetchFrom'] = async (url, offset, signal) => {
  if (!url.startsWith('file:')) return fetchRange(url, offset, signal);
  const file = await open(new URL(url)).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
  });
  if (!file) return new Response(null, { status: 404 });
  const { size, mtimeMs } = await file.stat();
  signal.addEventListener('abort', () => void file.close());
  if (signal.aborted) await file.close();
  let position = offset;
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { buffer, bytesRead } = await file.read({ buffer: new Uint8Array(1 << 20), position });
      position += bytesRead;
      if (bytesRead > 0) controller.enqueue(buffer.subarray(0, bytesRead));
      else controller.close();
    },
  });
  return new Response(body, {
    status: 206,
    headers: { 'content-length': `${size - offset}`, etag: `${mtimeMs}` },
  });
};

// The parent's flags, such as `--input-type`, are about the parent's script.
export const startWorker = (url: string): Port => new Worker(new URL(url), { execArgv: [] });
export const endWorker = (worker: Port): void => void (worker as Worker).terminate();
export const endSelf = (): void => process.exit();
export const holdWorker = (worker: Port, busy: boolean): void => (worker as Worker)[busy ? 'ref' : 'unref']();

export const listen: Device['listen'] = (port, onMessage, onFailure) => {
  const emitter = port as Port & EventEmitter;
  const onError = (error: Error): void => onFailure?.(error.message, true);
  const onExit = (code: number): void => onFailure?.(`it exited with code ${code}`, true);
  emitter.on('message', onMessage).on('error', onError).on('exit', onExit);
  return () => emitter.off('message', onMessage).off('error', onError).off('exit', onExit);
};
