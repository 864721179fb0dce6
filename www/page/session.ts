// What a reload keeps.
import type { ModelMessage } from 'inbrowser';

export type Place = 'device' | 'relay';
export type Mode = Place | 'both';

/** A question and its answer. */
export interface Turn {
  question: string;
  answer: string;
  /** Until the answer ends: where it may run. A later change of mode does not move it. */
  pending?: Mode;
  /** Where it ran, and on which model. */
  source?: { place: Place; model: string };
  /** Its length and speed, or that it was stopped. */
  note?: string;
  error?: string;
  /** Whether the visitor has agreed that the relay may see it, though it ran on the device. */
  shared?: boolean;
  /** How many of the chat's first turns its prompt left out, for lack of room. */
  dropped?: number;
  /** The tokens of its prompt and its answer together. */
  tokens?: number;
  /** What starts its job on the relay, until the last event. Sent again, it finds the same job. */
  request?: { idempotencyKey: string; messages: ModelMessage[] };
  /** The relay's job, until its last event. */
  jobId?: string;
}

interface Session {
  mode: Mode;
  /** The device's model. A new tab has none until it has looked in the cache. */
  model?: string;
  view: string;
  turns: Turn[];
  /** The text of the page's fields, by their ids. */
  fields: Record<string, string>;
}

const KEY = 'inbrowser-demo-v1';

export const session: Session = {
  mode: 'device',
  view: 'chat',
  turns: [],
  fields: {},
  ...JSON.parse(sessionStorage.getItem(KEY) ?? '{}'),
};
// An earlier version marked an unfinished turn only by its job.
for (const turn of session.turns) if (turn.jobId) turn.pending = 'relay';

export function saveSession(): void {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(session));
  } catch (error) {
    console.warn('The storage is full, so a reload will lose the latest changes.', error);
  }
}

/** Restores the text of `field`, and saves what is typed into it. Returns a function that sets and saves it. */
export function keepField(field: HTMLTextAreaElement | HTMLOutputElement): (text: string) => void {
  function save(): void {
    session.fields[field.id] = field.value;
    saveSession();
  }
  field.value = session.fields[field.id] ?? field.value;
  field.addEventListener('input', save);
  return (text) => {
    field.value = text;
    save();
  };
}
