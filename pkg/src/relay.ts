// `inbrowser/relay`: the relay, on Web-standard requests and responses.
import type { Answer, EventPull, RelayCore } from '../wasm/relay.js';
import { relayWasm } from './relay/core.ts';
import { type RelayOptions, splitOptions } from './relay/options.ts';

export type { Limits as RelayLimits, NormalizedRequest } from '../wasm/relay.js';
export type { ModelEvent } from './contract.ts';
export type { ApiKeySource, ProviderEntry, RelayLogger, RelayOptions } from './relay/options.ts';
export { encodeSseEvent, readSseDataLines, SSE_DONE_LINE, SSE_STREAM_OPEN } from './relay/sse.ts';
export { createMemoryJobStore, createRedisJobStore, type JobStore } from './relay/stores.ts';

/** What a serverless host offers for work that outlasts a response. */
export interface StartContext {
  /** Gets a promise that resolves when the job is over. */
  waitUntil?(work: Promise<unknown>): void;
}

/** Starts, streams and cancels jobs. */
export interface Relay {
  /** Answers any request under `basePath`, by its method and path. */
  fetch(request: Request, context?: StartContext): Promise<Response>;
  /** Starts the job in the request's body. */
  handleStart(request: Request, context?: StartContext): Promise<Response>;
  /** Streams a job. `from` defaults to the URL's; a `Last-Event-ID` header wins over both. */
  handleStream(
    request: Request,
    target: { jobId?: string; from?: number | string | null },
  ): Promise<Response>;
  /** Cancels a job, whichever relay on the store runs it. */
  handleCancel(request: Request, target: { jobId?: string }): Promise<Response>;
  /** Refuses new jobs, lets running ones go on for `limits.shutdownGraceMs`, then ends them. */
  stop(): Promise<void>;
}

/** A relay whose jobs outlive their connections. Any `ModelClient` can be one of its providers. */
export function createRelay(options: RelayOptions): Relay {
  const { settings, hooks } = splitOptions(options);
  let core: RelayCore | undefined;
  const open = async (): Promise<RelayCore> => {
    const wasm = await relayWasm();
    core ??= new wasm.RelayCore(settings, options.store.open(wasm), hooks);
    return core;
  };
  const respond = async (
    request: Request,
    handle: (core: RelayCore) => Promise<Answer>,
    context?: StartContext,
  ): Promise<Response> => {
    const { status, headers, body, finished } = await handle(await open());
    if (finished) context?.waitUntil?.(finished);
    const content = body === null || typeof body === 'string' ? body : toStream(body, request);
    return new Response(content, { status, headers });
  };
  return {
    fetch: (request, context) => respond(request, (core) => core.fetch(request), context),
    handleStart: (request, context) => respond(request, (core) => core.start(request), context),
    handleStream: (request, { jobId = '', from }) =>
      respond(request, (core) => core.stream(request, String(jobId), from?.toString())),
    handleCancel: (request, { jobId = '' }) =>
      respond(request, (core) => core.cancel(request, String(jobId))),
    stop: async () => (await open()).stop(),
  };
}

/** Hosts report a disconnect by cancelling the body or by aborting the request. Either frees the reader. */
function toStream(frames: EventPull, request: Request): ReadableStream<Uint8Array> {
  let open = true;
  const free = (): void => {
    if (open) frames.free();
    open = false;
    request.signal.removeEventListener('abort', free);
  };
  request.signal.addEventListener('abort', free);
  if (request.signal.aborted) free();
  return new ReadableStream({
    // One pull lasts for as long as the consumer keeps up.
    async pull(controller) {
      const write = (bytes: Uint8Array): boolean => {
        controller.enqueue(bytes);
        return Boolean(controller.desiredSize);
      };
      if (open && (await frames.pipe(write))) return;
      free();
      controller.close();
    },
    cancel: free,
  });
}
