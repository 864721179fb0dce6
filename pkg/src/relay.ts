// `inbrowser/relay`: the relay, on Web-standard requests and responses.
import { captureContext } from '#platform';
import type { Answer, RelayCore } from '../wasm/relay.js';
import { toStream } from './relay/body.ts';
import { relayWasm } from './relay/core.ts';
import { type RelayOptions, splitOptions } from './relay/options.ts';

export type { Limits as RelayLimits, NormalizedRequest } from '../wasm/relay.js';
export type { ModelEvent } from './contract.ts';
export type { ApiKeySource, ProviderEntry, RelayLogger, RelayOptions } from './relay/options.ts';
export { encodeSseEvent, readSseDataLines, SSE_DONE_LINE, SSE_STREAM_OPEN } from './relay/sse.ts';
export { createMemoryJobStore, createRedisJobStore, type JobStore } from './relay/stores.ts';

/** What the server knows of a request beside the `Request`. */
export interface CallOptions<Context = unknown> {
  /** Goes to `authorize` and `apiKeys`. The adapters pass Express's `req` or Astro's context. */
  context?: Context;
}

/** The same, for a request that may start a job. */
export interface StartOptions<Context = unknown> extends CallOptions<Context> {
  /** For a serverless host. It gets a promise that resolves when the job is over. */
  waitUntil?(work: Promise<unknown>): void;
}

/** The same, for a request about a job. */
export interface JobOptions<Context = unknown> extends CallOptions<Context> {
  /** The id from the request's path. */
  jobId?: string;
}

/** Starts, streams and cancels jobs. */
export interface Relay<Context = unknown> {
  /** Answers any request under `basePath`, by its method and path. */
  fetch(request: Request, options?: StartOptions<Context>): Promise<Response>;
  /** Starts the job in the request's body. */
  handleStart(request: Request, options?: StartOptions<Context>): Promise<Response>;
  /** Streams a job. `from` defaults to the URL's; a `Last-Event-ID` header wins over both. */
  handleStream(
    request: Request,
    options: JobOptions<Context> & { from?: number | string | null },
  ): Promise<Response>;
  /** Cancels a job, whichever relay on the store runs it. */
  handleCancel(request: Request, options: JobOptions<Context>): Promise<Response>;
  /**
   * Refuses new jobs, lets running ones go on for `limits.shutdownGraceMs`, then ends them. It also
   * waits for their providers' `finally`.
   */
  stop(): Promise<void>;
}

/** A relay whose jobs outlive their connections. Any `ModelClient` can be one of its providers. */
export function createRelay<Context = unknown>(options: RelayOptions<Context>): Relay<Context> {
  const { settings, hooks } = splitOptions(options);
  // The core's own chores keep the context that it is made in, which must not be the first request's.
  const outsideRequests = captureContext() ?? ((work) => work());
  let core: RelayCore | undefined;
  const open = async (): Promise<RelayCore> => {
    const wasm = await relayWasm();
    core ??= outsideRequests(() => new wasm.RelayCore(settings, options.store.open(wasm), hooks));
    return core;
  };
  const respond = async (
    request: Request,
    call: StartOptions<Context> | undefined,
    handle: (core: RelayCore) => Promise<Answer>,
  ): Promise<Response> => {
    const core = await open();
    const { status, headers, body, finished } = await handle(core);
    if (finished) call?.waitUntil?.(finished);
    const content =
      body === null || typeof body === 'string' ? body : toStream(body, request, core.stallTimeoutMs);
    return new Response(content, { status, headers });
  };
  return {
    fetch: (request, call) => respond(request, call, (core) => core.fetch(request, call?.context)),
    handleStart: (request, call) => respond(request, call, (core) => core.start(request, call?.context)),
    handleStream: (request, { jobId = '', from, ...call }) =>
      respond(request, call, (core) => core.stream(request, call.context, String(jobId), from?.toString())),
    handleCancel: (request, { jobId = '', ...call }) =>
      respond(request, call, (core) => core.cancel(request, call.context, String(jobId))),
    stop: async () => (await open()).stop(),
  };
}
