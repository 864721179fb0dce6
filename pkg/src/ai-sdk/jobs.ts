// A chat's running job, remembered across a reload.
import type { JobStream, ResumableClient, StreamRequest } from '../client.ts';
import type { ModelEvent } from '../contract.ts';
import { createIdempotencyKey } from '../key.ts';
import type { Answer } from './chunks.ts';

/** The part of `Storage` that the transport uses. */
export type JobStorage = Pick<Storage, 'getItem' | 'setItem' | 'removeItem'>;

interface SavedJob extends Answer {
  /** Tells this job from the chat's others. A note that has only a `jobId` goes by that. */
  key?: string;
  jobId?: string;
  /** Until the id is known: the start, to send again. It holds no `apiKey`. */
  request?: StreamRequest;
  /** Stop was pressed, and the relay has not confirmed it. */
  stopped?: boolean;
}

/** Set by crates/client-wasm/src/start.rs if the start may have made a job. */
type StartFailure = { unnamed?: boolean };

const nameOf = (saved: SavedJob | undefined): string | undefined => saved?.key ?? saved?.jobId;

/** Each resumed job's newest reader. It is not per transport, since apps make one on every render. */
const resumers = /* @__PURE__ */ new Map<string | undefined, ChatJob>();

/** One reading of a chat's job on a relay. Aborting `signal` is the Stop button: it cancels the job. */
export class ChatJob {
  readonly #key: string;

  constructor(
    private readonly client: ResumableClient,
    private readonly storage: JobStorage | undefined,
    chatId: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#key = `inbrowser.chat.1:${chatId}`;
  }

  /** Starts a job, and remembers it from before the start until it ends. */
  async *start({ apiKey, ...request }: StreamRequest, answer: Answer): AsyncIterable<ModelEvent> {
    if (this.signal?.aborted) return;
    const saved: SavedJob = { ...answer, key: createIdempotencyKey(), request };
    // A request that the storage has no room for still leaves a note that takes the id.
    for (const note of [{ ...saved, request: undefined }, saved]) this.#save(note);
    yield* this.#read(saved, apiKey, (job, { unnamed }) => {
      // The app shows this failure, and its retry is a new job. So this one must not run, now or after a reload.
      if (!unnamed) this.#forget(saved);
      else if (!this.signal?.aborted) this.#stop(saved, job);
    });
  }

  /** The job that was running, from its first event. A Stop that a reload cut short is sent again. */
  resume(apiKey: string | undefined): { answer: Answer; events: AsyncIterable<ModelEvent> } | undefined {
    const saved = this.#saved();
    if (!saved?.jobId && !saved?.request) return undefined;
    if (saved.stopped) return void this.#stop(saved, this.#open(saved, apiKey, AbortSignal.abort()));
    resumers.set(nameOf(saved), this);
    return { answer: saved, events: this.#read(saved, apiKey) };
  }

  #open({ jobId, request, key }: SavedJob, apiKey: string | undefined, signal?: AbortSignal): JobStream {
    if (jobId) return this.client.resume(jobId, { signal });
    return this.client.stream({ ...(request as StreamRequest), apiKey, idempotencyKey: key, signal });
  }

  // Nothing happens before the first read, so the remount of React's strict mode cancels nothing.
  async *#read(
    saved: SavedJob,
    apiKey: string | undefined,
    onFailedStart?: (job: JobStream, failure: StartFailure) => void,
  ): AsyncGenerator<ModelEvent> {
    const job = this.#open(saved, apiKey, this.signal);
    // The SDK also aborts a reader to replace it with a new one.
    const isNewest = () => (resumers.get(nameOf(saved)) ?? this) === this;
    this.signal?.addEventListener('abort', () => isNewest() && this.#stop(saved, job));
    const started = job.jobId.then(
      (jobId) => this.#amend(saved, { jobId, request: undefined }),
      (failure: StartFailure) => onFailedStart?.(job, failure),
    );
    for await (const event of job) {
      if (job.over && (event.kind === 'usage' || event.kind === 'error')) {
        await started;
        this.#forget(saved);
      }
      yield event;
    }
  }

  #stop(saved: SavedJob, job: JobStream): void {
    this.#amend(saved, { stopped: true });
    job.cancel().then(
      () => this.#forget(saved),
      ({ code }) => code === 'not_found' && this.#forget(saved),
    );
  }

  #saved(): SavedJob | undefined {
    return this.#withStorage((storage) => JSON.parse(storage.getItem(this.#key) ?? 'null') ?? undefined);
  }

  #save(saved: SavedJob): void {
    this.#withStorage((storage) => storage.setItem(this.#key, JSON.stringify(saved)));
  }

  #amend(job: SavedJob, change: Partial<SavedJob>): void {
    const saved = this.#saved();
    if (saved && nameOf(saved) === nameOf(job)) this.#save({ ...saved, ...change });
  }

  #forget(job: SavedJob): void {
    resumers.delete(nameOf(job));
    if (nameOf(this.#saved()) === nameOf(job)) this.#withStorage((storage) => storage.removeItem(this.#key));
  }

  /** Storage that is absent, blocked or full costs only the resume. */
  #withStorage<T>(use: (storage: JobStorage) => T): T | undefined {
    try {
      return use(this.storage ?? sessionStorage);
    } catch {
      return undefined;
    }
  }
}
