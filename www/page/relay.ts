// The relay's client, and the line that shows its connection.
import type { ModelClient, ModelEvent } from 'inbrowser';
import {
  createRelayModelClient,
  createResumableClient,
  installBrowserLifecycle,
  type JobStream,
  type ResumableClient,
} from 'inbrowser/client';
import { find } from './dom.ts';
import { RELAY_MODEL, RELAY_PROVIDER } from './models.ts';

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

function watched(job: JobStream): JobStream {
  show({ state: 'waiting', offset: 0, reconnects: 0 });
  return job;
}

async function* counted(events: AsyncIterable<ModelEvent>): AsyncIterable<ModelEvent> {
  try {
    for await (const event of events) {
      if (event.kind !== 'error') show({ state: 'streaming', offset: link.offset + 1 });
      yield event;
    }
  } finally {
    show({ state: 'idle' });
  }
}

/** A `ModelClient` whose job comes from `open`. An abort cancels that job. */
function modelOf(open: ResumableClient['stream']): ModelClient {
  const model = createRelayModelClient(
    { ...client, stream: (request) => watched(open(request)) },
    { provider: RELAY_PROVIDER, model: RELAY_MODEL.name },
  );
  return { ...model, chat: (request, signal) => counted(model.chat(request, signal)) };
}

/** The relay's model. `onJob` gets the id that a reload needs. */
export function relayModel(onJob: (jobId: string) => void): ModelClient {
  return modelOf((request) => {
    const job = client.stream(request);
    // A failed start also arrives as an event.
    job.jobId.then(onJob, () => {});
    return job;
  });
}

/** A job that an earlier page started, read again from its first event. */
export function resumedModel(jobId: string): ModelClient {
  return modelOf(() => client.resume(jobId));
}
