import { mkdirSync, rmSync, statSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, utimes, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { Store } from './device.ts';

/** A lock that has not been touched for this long belongs to a process that died. */
const ABANDONED_MS = 5000;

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
  // Node has no Web Locks. Making a folder is atomic, and its holder keeps touching it.
  async lock(folder, released) {
    const path = join(cacheDir(), `${folder}.lock`);
    await mkdir(cacheDir(), { recursive: true });
    while (!tryToLock(path, released)) await setTimeout(100, undefined, { signal: released });
    const heartbeat = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), 1000).unref();
    released.addEventListener('abort', () => {
      clearInterval(heartbeat);
      rmSync(path, { recursive: true, force: true });
    });
  },
};

function tryToLock(path: string, released: AbortSignal): boolean {
  released.throwIfAborted();
  const touched = statSync(path, { throwIfNoEntry: false })?.mtimeMs;
  if (touched && Math.abs(Date.now() - touched) > ABANDONED_MS)
    rmSync(path, { recursive: true, force: true });
  // A recursive `mkdir` returns the path only to the call that made it.
  return mkdirSync(path, { recursive: true }) !== undefined;
}
