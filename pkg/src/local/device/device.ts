import type { Port } from '../types.ts';

/** Folders of files that outlast a visit. Every method rejects where there is no storage. */
export interface Store {
  read(folder: string, name: string): Promise<Uint8Array>;
  folders(): Promise<string[]>;
  /** A handle on the folder's lock, which does not hold it yet. Aborting `closed` releases it. */
  openLock(folder: string, closed: AbortSignal): FolderLock;
}

/** The one way to change a folder. crates/download/src/cache/lock.rs decides when to steal. */
export interface FolderLock {
  /** Takes the lock if it is free. With `steal`, also from the holder that was last heard. */
  tryAcquire(steal: boolean): Promise<boolean>;
  isHeld(): boolean;
  sendHeartbeat(text: string): void;
  /** The latest from whoever holds the lock. */
  lastHeartbeat(): string | undefined;
  /** Replaces the file whole, or not at all. Rejects unless the lock is still held. */
  write(name: string, bytes: Uint8Array<ArrayBuffer>): Promise<void>;
  /** Removes every other file, and with no `names` the folder. Only a holder removes anything. */
  keepOnly(names: string[]): Promise<void>;
}

/** What the engine needs that differs between the web and Node. `#device` is web.ts or node.ts. */
export interface Device {
  store: Store;
  fetchFrom(url: string, offset: number, signal: AbortSignal): Promise<Response>;
  /** `false` only if the device is known to have no network. */
  isOnline(): boolean;
  /** Resolves after the thread has read its messages. */
  pause(): Promise<void>;
  /** Joins the site's other engines of this `name` until `closed`. Returns the way to tell them something. */
  joinTabs(name: string, hear: (message: unknown) => void, closed: AbortSignal): (message: unknown) => void;
  /** Has a model's memory, which its engine is letting go of, returned to the system soon. */
  reclaim(memory: WebAssembly.Memory): void;
  /**
   * Calls back with each message, and with the cause if the other end fails. It has `ended` if it will
   * never run again; a browser's worker lives on after it throws. Returns the undo.
   */
  listen(
    port: Port,
    onMessage: (message: unknown) => void,
    onFailure?: (cause: string, ended: boolean) => void,
  ): () => void;
}

/** The rest of a file. */
export const fetchRange: Device['fetchFrom'] = (url, offset, signal) =>
  fetch(url, {
    signal,
    headers: offset > 0 ? { range: `bytes=${offset}-` } : {},
    // The packed model is the copy that is kept.
    cache: 'no-store',
    // The hub answers 404 to some referrers, and any host may redirect to the hub.
    referrerPolicy: 'no-referrer',
  });
