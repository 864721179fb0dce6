import type { Store } from './device.ts';
import { openWebLock, type WebLock } from './web-lock.ts';

/** Safari before 26 can write only this way, and only in a worker. */
interface SyncFile {
  createSyncAccessHandle(): Promise<{
    truncate(size: number): void;
    write(bytes: Uint8Array): number;
    close(): void;
  }>;
}

const ROOT = 'inbrowser';

async function root(create = false): Promise<FileSystemDirectoryHandle> {
  return (await navigator.storage.getDirectory()).getDirectoryHandle(ROOT, { create });
}

async function file(folder: string, name: string, create = false): Promise<FileSystemFileHandle> {
  return (await (await root(create)).getDirectoryHandle(folder, { create })).getFileHandle(name, { create });
}

async function list(directory: FileSystemDirectoryHandle): Promise<string[]> {
  const names: string[] = [];
  for await (const name of directory.keys()) names.push(name);
  return names;
}

/** A handler that lets the errors of these names pass. */
const ignore =
  (...names: string[]) =>
  (error: Error): undefined => {
    if (!names.includes(error.name)) throw error;
  };

/** The lock is confirmed at the last moment, since the tab may have been frozen on the way there. */
async function write(lock: WebLock, folder: string, name: string, bytes: Uint8Array<ArrayBuffer>) {
  const handle: FileSystemFileHandle | SyncFile = await file(folder, name, true);
  if ('createWritable' in handle) {
    // A writable replaces the file when it is closed, and an error in the pipe aborts it.
    const confirmed = new TransformStream({ flush: lock.confirm });
    return new Blob([bytes])
      .stream()
      .pipeThrough(confirmed)
      .pipeTo(await handle.createWritable());
  }
  const access = await (handle as SyncFile).createSyncAccessHandle();
  try {
    await lock.confirm();
    access.truncate(bytes.length);
    access.write(bytes);
  } finally {
    access.close();
  }
}

async function keepOnly(lock: WebLock, folder: string, names: string[]): Promise<void> {
  const directory = await (await root()).getDirectoryHandle(folder);
  for (const name of await list(directory)) {
    if (names.includes(name)) continue;
    await lock.confirm();
    await directory.removeEntry(name, { recursive: true }).catch(async (error: Error) => {
      ignore('NotFoundError', 'NoModificationAllowedError')(error);
      // A file that a frozen tab has open cannot be removed, but it can be emptied.
      if (error.name !== 'NotFoundError') await write(lock, folder, name, new Uint8Array()).catch(() => {});
    });
  }
  // It is refused while such a file is in it.
  if (names.length === 0) await (await root()).removeEntry(folder).catch(() => {});
}

/** The origin private file system. */
export const store: Store = {
  async read(folder, name) {
    return new Uint8Array(await (await (await file(folder, name)).getFile()).arrayBuffer());
  },
  folders: async () => list(await root()),
  openLock(folder, closed) {
    const lock = openWebLock(`${ROOT}/${folder}`, closed);
    return {
      ...lock,
      write: (name, bytes) => lock.guard(() => write(lock, folder, name, bytes)),
      keepOnly: (names) => lock.guard(() => keepOnly(lock, folder, names).catch(ignore('NotFoundError'))),
    };
  },
};
