// What the transport keeps of a chat's jobs across a reload.
import type { StreamRequest } from '../client.ts';
import type { Answer } from './chunks.ts';

/** The part of `Storage` that the transport uses. */
export type JobStorage = Pick<Storage, 'getItem' | 'setItem' | 'removeItem'>;

/** What finds a job: its id, or before that is known, its start's idempotency key. */
export interface JobName {
  key?: string;
  jobId?: string;
}

export interface RunningJob extends Answer, JobName {
  /** Until the id is known: the start, to send again. It holds no `apiKey`. */
  request?: StreamRequest;
}

/** A Stop that the relay has not confirmed. */
export interface PendingStop extends JobName {
  at: number;
}

export const nameOf = (job: JobName | undefined): string | undefined => job?.key ?? job?.jobId;

/** One value in the storage. Storage that is absent, blocked or full costs only the resume. */
export class Note<Value> {
  constructor(
    private readonly storage: JobStorage | undefined,
    private readonly key: string,
  ) {}

  read(): Value | undefined {
    return this.#use((storage) => JSON.parse(storage.getItem(this.key) ?? 'null') ?? undefined);
  }

  write(value: Value | undefined): void {
    this.#use((storage) =>
      value ? storage.setItem(this.key, JSON.stringify(value)) : storage.removeItem(this.key),
    );
  }

  #use<T>(use: (storage: JobStorage) => T): T | undefined {
    try {
      return use(this.storage ?? sessionStorage);
    } catch {
      return undefined;
    }
  }
}
