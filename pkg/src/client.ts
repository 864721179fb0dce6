// `inbrowser/client`: the page's side of the relay.
import type { ResumableClientOptions } from './client-options.ts';
import { clientWasm } from './client-wasm.ts';
import type { ModelClient, ModelEvent, ModelRequest } from './contract.ts';
import { installBrowserLifecycle } from './lifecycle.ts';
import { modelEvents, snapshot } from './turn.ts';

export type { ReconnectInfo, ReconnectReason } from '../wasm/client.js';
export type { ResumableClientOptions };
export { installBrowserLifecycle };

/** Which of a relay's models answers. */
export interface RelayTarget {
  /** A name from the relay's `providers`. */
  provider: string;
  /** The provider's name for the model. */
  model: string;
  /** The caller's own key, for a provider whose key the relay does not hold. */
  apiKey?: string;
}

/** A job to start. */
export interface StreamRequest extends ModelRequest, RelayTarget {
  /** The same key and request give the same job, after a reload too. Default: a random one. */
  idempotencyKey?: string;
  /** Detaches the reader, with no event. The job goes on. */
  signal?: AbortSignal;
}

/** A job's events, once each and in order, whatever happens to the connection. */
export interface JobStream extends AsyncIterable<ModelEvent> {
  /** Keep this to `resume` after a reload. It rejects, with a `code`, if the job did not start. */
  readonly jobId: Promise<string>;
  /** Whether the job has ended, is gone or can never begin. While false, it is worth resuming. */
  readonly over: boolean;
}

/** Starts, reads and stops a relay's jobs. */
export interface ResumableClient {
  /** Starts a job at once. Leaving the loop only detaches; `cancel` stops the job. */
  stream(request: StreamRequest): JobStream;
  /** Reads a running or finished job from event `from` (default 0). */
  resume(jobId: string, options?: { from?: number; signal?: AbortSignal }): JobStream;
  /** Stops a job, whose readers then get the error `cancelled`. It rejects with a `code`. */
  cancel(jobId: string): Promise<void>;
}

/** A new, unguessable `idempotencyKey`. Unlike `crypto.randomUUID`, it works on a plain-http page too. */
export function createIdempotencyKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

/** A client for the relay at `startUrl`. It works in pages, workers and Node. */
export function createResumableClient(given: ResumableClientOptions): ResumableClient {
  const options = { ...given, installLifecycle: given?.installLifecycle ?? installBrowserLifecycle() };

  const start = async ({ idempotencyKey, signal, ...request }: StreamRequest): Promise<string> => {
    const body = snapshot(request);
    return (await clientWasm()).start(options, body, idempotencyKey, signal);
  };
  const follow = (jobId: Promise<string>, from: number, signal?: AbortSignal): JobStream => {
    // A failed start is also an event, so nobody has to await the id.
    jobId.catch(() => {});
    const onOver = (): void => {
      job.over = true;
    };
    const opening = clientWasm().then((wasm) => wasm.follow(options, jobId, from, signal, onOver));
    const job = Object.assign(modelEvents(opening), { jobId, over: false });
    return job;
  };
  return {
    stream: (request) => follow(start(request), 0, request.signal),
    resume: (jobId, { from = 0, signal } = {}) => follow(Promise.resolve(jobId), from, signal),
    cancel: async (jobId) => (await clientWasm()).cancel(options, jobId),
  };
}

/** A relay's model as a `ModelClient`. An abort or a `break` cancels the job. */
export function createRelayModelClient(client: ResumableClient, target: RelayTarget): ModelClient {
  return {
    id: `${target.provider}:${target.model}`,
    supportsTools: true,
    chat(request, signal) {
      const open = async () => {
        const body = snapshot({ ...request, ...target });
        let job: JobStream;
        const start = (left: AbortSignal) => (job = client.stream({ ...JSON.parse(body), signal: left }));
        // The turn has ended by now, so a failed cancel has nobody to tell.
        const cancel = () => job.jobId.then((id) => client.cancel(id)).catch(() => {});
        return (await clientWasm()).jobChat(start, cancel, signal);
      };
      return modelEvents(open());
    },
  };
}
