import type { EngineEvent } from '../../wasm/engine.js';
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
  return iterateEvents<EngineEvent>(opening, ({ message, code }) => ({
    kind: 'error',
    message,
    code,
    // The call never reached the core, which judges all that do. The next one starts afresh.
    recoverable: true,
  }));
}
