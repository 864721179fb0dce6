import type { ReconnectInfo } from '../wasm/client.js';
import type { CodedError } from './error.ts';
import { installBrowserLifecycle, makeWay, onMakeWay, watchPage } from './lifecycle.ts';

// Node's types have `RequestInit`, but no global names for its parts.
type GivenHeaders = NonNullable<RequestInit['headers']>;

/** Where the relay is, and how hard to try. */
export interface ResumableClientOptions {
  /** Where jobs are posted, such as `/api/inference/job`. */
  startUrl: string;
  /** Where a job is read. Default: `<startUrl>/<jobId>/stream?from=<from>`. */
  streamUrl?(jobId: string, from: number): string;
  /** Where a job is deleted. Default: `<startUrl>/<jobId>`. */
  cancelUrl?(jobId: string): string;
  /** Extra headers. A function is asked before every request. */
  headers?: GivenHeaders | (() => GivenHeaders | Promise<GivenHeaders>);
  /** As in `fetch`. */
  credentials?: RequestInit['credentials'];
  /** The budget for starting a job, and how long `cancel` waits for its confirmation. Default: 10000. */
  startTimeoutMs?: number;
  /** Failed reconnects in a row before giving up. Time offline does not count. Default: 300. */
  maxAttempts?: number;
  /** The base of the capped, jittered back-off. Default: 300. */
  reconnectDelayMs?: number;
  /** No byte for this long means that the connection is dead. Default: 45000. */
  idleTimeoutMs?: number;
  /** Called before each reconnect. */
  onReconnect?(info: ReconnectInfo): void;
  /** Called when an abort or a `break` detaches a reader from an unfinished stream. */
  onConsumerAbort?(): void;
  /** Called when a job's `cancel()` fails, as after an abort, where nobody awaits it. Default: `console.warn`. */
  onCancelError?(error: CodedError): void;
  /** Replaces `fetch`. */
  fetchImpl?(url: string, init: RequestInit): Promise<Response>;
  /** Sets up cuts of a stream's connection, and returns the clean-up. Default: `installBrowserLifecycle()`. */
  installLifecycle?(abortCurrentConnection: () => void): () => void;
}

/** The options as crates/client-wasm reads them. */
export function coreOptions(given: ResumableClientOptions | undefined): object {
  const ask = given?.headers;
  let latest: GivenHeaders | undefined;
  async function headers(latestWillDo: boolean): Promise<GivenHeaders> {
    if (!(latestWillDo && latest)) latest = (typeof ask === 'function' ? await ask() : ask) ?? {};
    return latest;
  }
  const installLifecycle = given?.installLifecycle ?? installBrowserLifecycle();
  return { ...given, headers, installLifecycle, watchPage, makeWay, onMakeWay };
}
