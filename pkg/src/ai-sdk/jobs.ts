// A chat's running job, remembered across a reload.
import type { JobStream, ResumableClient, StreamRequest } from '../client.ts';
import type { ModelEvent } from '../contract.ts';
import { createIdempotencyKey } from '../key.ts';
import type { Answer } from './chunks.ts';
import { type JobName, type JobStorage, Note, nameOf, type PendingStop, type RunningJob } from './notes.ts';

/** As long as the client itself keeps sending a cancel. */
const STOP_LIFE_MS = 3_600_000;

/** crates/client-wasm/src/start.rs sets `unnamed` if the start may have made a job. */
type StartFailure = { unnamed?: boolean; retryable?: boolean };

/** Each resumed job's newest reader. It is not per transport, since apps make one on every render. */
const resumers = /* @__PURE__ */ new Map<string | undefined, ChatJob>();

/** One reading of a chat's job on a relay. Aborting `signal` is the Stop button: it cancels the job. */
export class ChatJob {
  readonly #running: Note<RunningJob>;
  readonly #stops: Note<PendingStop[]>;

  constructor(
    private readonly client: ResumableClient,
    storage: JobStorage | undefined,
    chatId: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#running = new Note(storage, `inbrowser.chat.1:${chatId}`);
    this.#stops = new Note(storage, `inbrowser.stops.1:${chatId}`);
  }

  /** Starts a job, and remembers it from before the start until it ends. */
  async *start({ apiKey, ...request }: StreamRequest, answer: Answer): AsyncIterable<ModelEvent> {
    if (this.signal?.aborted) return;
    const saved: RunningJob = { ...answer, key: createIdempotencyKey(), request };
    // A request that the storage has no room for still leaves a note that takes the id.
    for (const note of [{ ...saved, request: undefined }, saved]) this.#running.write(note);
    // The app shows the failure, and its retry is a new job. So this one must not run, now or after a reload.
    yield* this.#read(saved, apiKey, (job, { unnamed }) =>
      unnamed ? this.#stop(saved, job) : this.#forget(saved),
    );
  }

  /** The job that was running, from its first event. Stops that a reload cut short are sent again. */
  resume(apiKey: string | undefined): { answer: Answer; events: AsyncIterable<ModelEvent> } | undefined {
    for (const stop of this.#stops.read() ?? []) {
      if (Date.now() - stop.at > STOP_LIFE_MS) this.#dropStop(stop);
      else this.#cancel(stop, this.#open(stop, apiKey, AbortSignal.abort()));
    }
    const saved = this.#running.read();
    if (!saved?.jobId && !saved?.request) return undefined;
    resumers.set(nameOf(saved), this);
    const events = this.#read(
      saved,
      apiKey,
      (job, { retryable }) => retryable === false && this.#stop(saved, job),
    );
    return { answer: saved, events };
  }

  #open({ jobId, request, key }: Partial<RunningJob>, apiKey?: string, signal?: AbortSignal): JobStream {
    if (jobId) return this.client.resume(jobId, { signal });
    return this.client.stream({ ...(request as StreamRequest), apiKey, idempotencyKey: key, signal });
  }

  // Nothing happens before the first read, so the remount of React's strict mode cancels nothing.
  async *#read(
    saved: RunningJob,
    apiKey: string | undefined,
    onFailedStart: (job: JobStream, failure: StartFailure) => void,
  ): AsyncGenerator<ModelEvent> {
    const job = this.#open(saved, apiKey, this.signal);
    // The SDK also aborts a reader to replace it, and asks for the new one right after that.
    const stopIfNewest = () => (resumers.get(nameOf(saved)) ?? this) === this && this.#stop(saved, job);
    this.signal?.addEventListener('abort', () => queueMicrotask(stopIfNewest));
    const started = job.jobId.then(
      (jobId) => {
        Object.assign(saved, { jobId, request: undefined });
        if (this.#isRunning(saved)) this.#running.write(saved);
      },
      (failure: StartFailure) => this.signal?.aborted || onFailedStart(job, failure),
    );
    for await (const event of job) {
      if (event.kind === 'usage' || event.kind === 'error') {
        await started;
        if (job.over) this.#forget(saved);
      }
      yield event;
    }
  }

  #stop({ key, jobId }: JobName, job: JobStream): void {
    const stop = { key, jobId, at: Date.now() };
    this.#forget(stop);
    this.#stops.write([...(this.#stops.read() ?? []), stop]);
    this.#cancel(stop, job);
  }

  #cancel(stop: JobName, job: JobStream): void {
    job.cancel().then(
      () => this.#dropStop(stop),
      ({ code }) => code === 'not_found' && this.#dropStop(stop),
    );
  }

  #dropStop(stop: JobName): void {
    const others = this.#stops.read()?.filter((other) => nameOf(other) !== nameOf(stop));
    this.#stops.write(others?.length ? others : undefined);
  }

  #isRunning(job: JobName): boolean {
    return nameOf(this.#running.read()) === nameOf(job);
  }

  #forget(job: JobName): void {
    resumers.delete(nameOf(job));
    if (this.#isRunning(job)) this.#running.write(undefined);
  }
}
