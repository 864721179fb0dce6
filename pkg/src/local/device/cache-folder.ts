import { readdir, readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Store } from './device.ts';
import { openDirectoryLock } from './directory-lock.ts';

function cacheDir(): string {
  const { INBROWSER_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  const usual = join(homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache');
  return INBROWSER_CACHE ?? join(XDG_CACHE_HOME ?? LOCALAPPDATA ?? usual, 'inbrowser');
}

/** The user's cache folder. */
export const store: Store = {
  read: (folder, name) => readFile(join(cacheDir(), folder, name)),
  folders: () => readdir(cacheDir()),
  openLock: (folder, closed) => openDirectoryLock(join(cacheDir(), folder), closed),
};
