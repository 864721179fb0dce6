// `inbrowser/client`: the page's side of the relay.
import { coreOptions, type ResumableClientOptions } from './client-options.ts';
import { clientWasm } from './client-wasm.ts';
import type { ModelClient, ModelEvent, ModelRequest } from './contract.ts';
import { createIdempotencyKey } from './key.ts';
import { installBrowserLifecycle } from './lifecycle.ts';
import { modelEvents, snapshot } from './turn.ts';

export type { ReconnectInfo, ReconnectReason } from '../wasm/client.js';
export type { ResumableClientOptions };
export { createIdempotencyKey, installBrowserLifecycle };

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
  /** Whether the relay has said that the job has ended, is gone or can never begin. */
  readonly over: boolean;
  /** As the client's `cancel`, but also for a job whose start has not been answered. */
  cancel(): Promise<void>;
}

/** Starts, reads and stops a relay's jobs. */
export interface ResumableClient {
  /** Starts a job at once. Leaving the loop only detaches; `cancel` stops the job. */
  stream(request: StreamRequest): JobStream;
  /** Reads a running or finished job from event `from` (default 0). */
  resume(jobId: string, options?: { from?: number; signal?: AbortSignal }): JobStream;
  /**
   * Stops a job, whose readers then get the error `cancelled`. It resolves when the relay confirms that.
   * After `startTimeoutMs` it rejects with the last failure, and the client keeps trying.
   */
  cancel(jobId: string): Promise<void>;
}

/** A client for the relay at `startUrl`. It works in pages, workers and Node. */
export function createResumableClient(given: ResumableClientOptions): ResumableClient {
  const options = coreOptions(given);

  const start = async (request: object, key: string, signal?: AbortSignal): Promise<string> => {
    const body = snapshot(request);
    return (await clientWasm()).start(options, body, key, signal);
  };
  const cancel = async (jobId: Promise<string>, key?: string, reused = false): Promise<void> =>
    (await clientWasm()).cancel(options, jobId, key, reused);
  const follow = (
    jobId: Promise<string>,
    from: number,
    signal?: AbortSignal,
    stop = () => cancel(jobId),
  ): JobStream => {
    // A failed start is also an event, so nobody has to await the id.
    jobId.catch(() => {});
    const onOver = (): void => {
      job.over = true;
    };
    const opening = clientWasm().then((wasm) => wasm.follow(options, jobId, from, signal, onOver));
    const job: JobStream & { over: boolean } = Object.assign(modelEvents(opening), {
      jobId,
      over: false,
      cancel() {
        const cancelling = job.over ? Promise.resolve() : stop();
        cancelling.catch(given.onCancelError ?? console.warn);
        return cancelling;
      },
    });
    return job;
  };
  return {
    stream({ idempotencyKey, signal, ...request }) {
      const key = idempotencyKey ?? createIdempotencyKey();
      const jobId = start(request, key, signal);
      return follow(jobId, 0, signal, () => cancel(jobId, String(key), key === idempotencyKey));
    },
    resume: (jobId, { from = 0, signal } = {}) => follow(Promise.resolve(jobId), from, signal),
    cancel: (jobId) => cancel(Promise.resolve(jobId)),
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
        return (await clientWasm()).jobChat(start, () => job.cancel(), signal);
      };
      return modelEvents(open());
    },
  };
}
