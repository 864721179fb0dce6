// A chat's running job, remembered across a reload.
import type { JobStream, ResumableClient, StreamRequest } from '../client.ts';
import type { ModelEvent } from '../contract.ts';
import type { Answer } from './chunks.ts';

/** The part of `Storage` that the transport uses. */
export type JobStorage = Pick<Storage, 'getItem' | 'setItem' | 'removeItem'>;

interface SavedJob extends Answer {
  jobId: string;
}

/** Each resumed job's newest reader. It is not per transport, since apps make one on every render. */
const resumers = /* @__PURE__ */ new Map<string, ChatJob>();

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

  /** Starts a job, and remembers it until it ends. */
  start(request: StreamRequest, answer: Answer): AsyncIterable<ModelEvent> {
    return this.#read(() => {
      const job = this.client.stream({ ...request, signal: this.signal });
      const save = (jobId: string) =>
        this.#withStorage((storage) => storage.setItem(this.#key, JSON.stringify({ ...answer, jobId })));
      job.jobId.then(save, ignore);
      return job;
    });
  }

  /** The job that was running, from its first event. */
  resume(): { answer: Answer; events: AsyncIterable<ModelEvent> } | undefined {
    const answer = this.#saved();
    if (!answer) return undefined;
    resumers.set(answer.jobId, this);
    return { answer, events: this.#read(() => this.client.resume(answer.jobId, { signal: this.signal })) };
  }

  // Nothing happens before the first read, so the remount of React's strict mode cancels nothing.
  async *#read(open: () => JobStream): AsyncGenerator<ModelEvent> {
    const job = open();
    const stop = () => job.jobId.then((jobId) => this.#stop(jobId)).catch(ignore);
    this.signal?.addEventListener('abort', stop);
    for await (const event of job) {
      if (job.over && (event.kind === 'usage' || event.kind === 'error')) {
        await job.jobId.then((jobId) => this.#forget(jobId), ignore);
      }
      yield event;
    }
  }

  async #stop(jobId: string): Promise<void> {
    // The SDK also aborts a reader to replace it with a new one.
    if ((resumers.get(jobId) ?? this) !== this) return;
    this.#forget(jobId);
    await this.client.cancel(jobId);
  }

  #saved(): SavedJob | undefined {
    return this.#withStorage((storage) => JSON.parse(storage.getItem(this.#key) ?? 'null') ?? undefined);
  }

  #forget(jobId: string): void {
    resumers.delete(jobId);
    if (this.#saved()?.jobId === jobId) this.#withStorage((storage) => storage.removeItem(this.#key));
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

/** A failed start arrives as an event too, and after Stop nobody waits for a result. */
function ignore(): void {}
