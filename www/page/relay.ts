// The relay's client, and the line that shows its connection.
import type { ModelClient, ModelErrorEvent, ModelEvent } from 'inbrowser';
import {
  createIdempotencyKey,
  createResumableClient,
  installBrowserLifecycle,
  type JobStream,
} from 'inbrowser/client';
import { find } from './dom.ts';
import { RELAY_MODEL, RELAY_PROVIDER } from './models.ts';
import type { Turn } from './session.ts';

const RETRY_MS = 2000;

const line = find('#relay');
const cutButton = find<HTMLButtonElement>('button', line);
const link = { state: 'idle', offset: 0, reconnects: 0 };

function show(change: Partial<typeof link>): void {
  const { state, offset, reconnects } = Object.assign(link, change);
  line.dataset.state = state;
  cutButton.disabled = state === 'idle';
  find('.text', line).textContent =
    `Relay ${state} · offset ${offset} · ${reconnects} ${reconnects === 1 ? 'reconnect' : 'reconnects'}`;
}

const client = createResumableClient({
  startUrl: '/api/inference/job',
  onReconnect: () => show({ state: 'reconnecting', reconnects: link.reconnects + 1 }),
  installLifecycle(cut) {
    cutButton.onclick = () => cut();
    return installBrowserLifecycle()(cut);
  },
});

function pause(ms: number, signal?: AbortSignal): Promise<unknown> {
  return new Promise((resume) => {
    setTimeout(resume, ms);
    signal?.addEventListener('abort', resume);
  });
}

type Update = (change: Partial<Turn>) => void;

/** Reads the job that `open` gives, again and again until the relay says that it is over. An abort cancels it. */
async function* follow(
  open: () => JobStream,
  update: Update,
  signal?: AbortSignal,
): AsyncIterable<ModelEvent> {
  let job: JobStream | undefined;
  while (!signal?.aborted) {
    job = open();
    let failure: ModelErrorEvent | undefined;
    for await (const event of job) {
      if (event.kind === 'error') failure = event;
      else {
        show({ state: 'streaming', offset: link.offset + 1 });
        yield event;
      }
    }
    if (signal?.aborted) break;
    if (!failure) return;
    if (job.over || failure.retryable === false) {
      // Unless it is over, a job that this page gives up on may still be running.
      void job.cancel();
      return yield failure;
    }
    show({ state: 'reconnecting' });
    update({ error: `${failure.message} Trying again.` });
    await pause(RETRY_MS, signal);
  }
  void job?.cancel();
  yield { kind: 'error', code: 'aborted', message: 'Stopped' };
}

/** The relay's model, for `turn`. Through `update` it saves all that a reload needs to find the same job. */
export function relayModel(turn: Turn, update: Update): ModelClient {
  return {
    id: RELAY_PROVIDER,
    supportsTools: false,
    async *chat({ messages }, signal) {
      const request = turn.request ?? { idempotencyKey: createIdempotencyKey(), messages };
      update({ request });
      function open(): JobStream {
        const job = turn.jobId
          ? client.resume(turn.jobId, { from: link.offset, signal })
          : client.stream({ provider: RELAY_PROVIDER, model: RELAY_MODEL.name, ...request, signal });
        // A failed start also arrives as an event.
        job.jobId.then(
          (jobId) => turn.pending && update({ jobId, error: undefined }),
          () => {},
        );
        return job;
      }
      show({ state: 'waiting', offset: 0, reconnects: 0 });
      try {
        yield* follow(open, update, signal);
      } finally {
        show({ state: 'idle' });
      }
    },
  };
}
