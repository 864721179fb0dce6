import type { EngineEvent, ErrorCode } from '../../wasm/engine.js';
import init, * as core from '../../wasm/engine.js';
import { type EventPull, iterateEvents } from '../events.ts';
import { loadOnce } from '../wasm.ts';

/** crates/engine-wasm. */
export type Core = typeof core;

const load = /* @__PURE__ */ loadOnce(init);

export async function loadCore(url: string): Promise<Core> {
  await load(new URL(url));
  return core;
}

export function engineEvents(opening: Promise<EventPull>): AsyncIterableIterator<EngineEvent> {
  return iterateEvents<EngineEvent, ErrorCode>(opening, ({ message, code }) => ({
    kind: 'error',
    message,
    code,
    recoverable: code !== 'disposed',
  }));
}

/** A copy of a chat, since it is read later and the caller may go on changing it. */
export function copyMessages<Messages>(messages: Messages): Messages {
  return Array.isArray(messages) ? (messages.map((message) => ({ ...message })) as Messages) : messages;
}
