import type { Store } from './device.ts';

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

/** The origin private file system. */
export const store: Store = {
  async read(folder, name) {
    return new Uint8Array(await (await (await file(folder, name)).getFile()).arrayBuffer());
  },
  async write(folder, name, bytes) {
    const handle: FileSystemFileHandle | SyncFile = await file(folder, name, true);
    if ('createWritable' in handle) return new Blob([bytes]).stream().pipeTo(await handle.createWritable());
    const access = await (handle as SyncFile).createSyncAccessHandle();
    try {
      access.truncate(bytes.length);
      access.write(bytes);
    } finally {
      access.close();
    }
  },
  async folders() {
    const names: string[] = [];
    for await (const name of (await root()).keys()) names.push(name);
    return names;
  },
  async remove(folder) {
    await (await root()).removeEntry(folder, { recursive: true });
  },
  lock(folder, released) {
    return new Promise((held, refused) => {
      const untilReleased = new Promise((resolve) => released.addEventListener('abort', resolve));
      const hold = (): Promise<unknown> => {
        held();
        return untilReleased;
      };
      navigator.locks.request(`${ROOT}/${folder}`, { signal: released }, hold).catch(refused);
    });
  },
};
