// What a reload keeps.
import { DEFAULT_MODEL } from './models.ts';

export type Mode = 'device' | 'relay' | 'both';

/** A question and its answer. */
export interface Turn {
  question: string;
  answer: string;
  /** Where it ran, and on which model. */
  source?: { place: 'device' | 'relay'; model: string };
  /** Its length and speed, or that it was stopped. */
  note?: string;
  error?: string;
  /** The relay's job, until its last event. */
  jobId?: string;
}

interface Session {
  mode: Mode;
  model: string;
  turns: Turn[];
}

const KEY = 'inbrowser-demo-v1';

export const session: Session = {
  mode: 'device',
  model: DEFAULT_MODEL.name,
  turns: [],
  ...JSON.parse(sessionStorage.getItem(KEY) ?? '{}'),
};

export function saveSession(): void {
  sessionStorage.setItem(KEY, JSON.stringify(session));
}
