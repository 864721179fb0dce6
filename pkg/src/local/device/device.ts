import type { Port } from '../types.ts';

/** Folders of files that outlast a visit. Every method rejects where there is no storage. */
export interface Store {
  read(folder: string, name: string): Promise<Uint8Array>;
  /** Replaces the file whole, or not at all. */
  write(folder: string, name: string, bytes: Uint8Array<ArrayBuffer>): Promise<void>;
  folders(): Promise<string[]>;
  remove(folder: string): Promise<void>;
  /** Resolves once no other tab is writing to the folder, and keeps it so until `released`. */
  lock(folder: string, released: AbortSignal): Promise<void>;
}

/** What the engine needs that differs between the web and Node. `#device` is web.ts or node.ts. */
export interface Device {
  store: Store;
  fetchFrom(url: string, offset: number, signal: AbortSignal): Promise<Response>;
  /** Resolves after the thread has read its messages. */
  pause(): Promise<void>;
  /** Calls back with each message, and with the cause if the other end dies. Returns the undo. */
  listen(port: Port, onMessage: (message: unknown) => void, onFailure?: (cause: string) => void): () => void;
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
