import type { EventEmitter } from 'node:events';
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { availableParallelism, homedir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { parentPort as parent, Worker } from 'node:worker_threads';
import type { Port } from '../types.ts';
import { type Device, fetchRange, type Store } from './device.ts';

// `.mjs`, since a bundler may copy it to a folder where `.js` means CommonJS.
export const packagedWorker = (): URL => new URL('inbrowser/worker.mjs', import.meta.url);
export const parentPort = (): Port => parent as Port;
export const cores = (): number => availableParallelism();
export const canShareMemory = (): boolean => true;
export const mayBlock = (): boolean => true;
export const pause: Device['pause'] = () => setImmediate();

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
  const body = Readable.toWeb(
    file.createReadStream({ start: offset, highWaterMark: 1 << 20 }),
  ) as ReadableStream;
  return new Response(body, {
    status: 206,
    headers: { 'content-length': `${size - offset}`, etag: `${mtimeMs}` },
  });
};

// The parent's flags, such as `--input-type`, are about the parent's script.
export const startWorker = (url: string): Port => new Worker(new URL(url), { execArgv: [] });
export const endWorker = (worker: Port): void => void (worker as Worker).terminate();
export const holdWorker = (worker: Port, busy: boolean): void => (worker as Worker)[busy ? 'ref' : 'unref']();

export const listen: Device['listen'] = (port, onMessage, onFailure) => {
  const emitter = port as Port & EventEmitter;
  const onError = (error: Error): void => onFailure?.(error.message);
  const onExit = (code: number): void => onFailure?.(`it exited with code ${code}`);
  emitter.on('message', onMessage).on('error', onError).on('exit', onExit);
  return () => emitter.off('message', onMessage).off('error', onError).off('exit', onExit);
};

function cacheDir(): string {
  const { INBROWSER_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  const usual = join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
  return INBROWSER_CACHE ?? join(XDG_CACHE_HOME ?? LOCALAPPDATA ?? usual, 'inbrowser');
}

/** The user's cache folder. */
export const store: Store = {
  read: (folder, name) => readFile(join(cacheDir(), folder, name)),
  async write(folder, name, bytes) {
    const path = join(cacheDir(), folder, name);
    const partial = `${path}.${crypto.randomUUID()}`;
    await mkdir(join(cacheDir(), folder), { recursive: true });
    await writeFile(partial, bytes);
    await rename(partial, path);
  },
  folders: () => readdir(cacheDir()),
  remove: (folder) => rm(join(cacheDir(), folder), { recursive: true, force: true }),
  // Node has no Web Locks. Two processes both download, and a shard of one name is the same in each.
  lock: async () => {},
};
