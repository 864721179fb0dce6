import type { Assets } from './assets.ts';
import { engineFace } from './face.ts';
import { type LinkOptions, openLink } from './link.ts';
import type { Engine, EngineOptions } from './types.ts';

export interface Connection extends Pick<LinkOptions, 'worker' | 'opts'> {
  assets: Assets;
  handshakeTimeoutMs?: number;
}

/** An engine whose model is in a worker. */
export function workerEngine(options: EngineOptions, connection: Connection): Engine {
  const { worker, opts, assets, handshakeTimeoutMs } = connection;
  // Another connection may be using the engine, and its state is then this one's too.
  const onUnheardState = (): void => void face.open().catch(() => {});
  const link = openLink({ worker, opts, helperUrl: assets.worker, onUnheardState });

  let attached = false;
  const face = engineFace(options, assets.engine, (core, emit) => {
    attached = true;
    return core.workerEngine(link, handshakeTimeoutMs, emit);
  });

  /** The core ends the session, unless its WebAssembly never came. */
  async function endSession(): Promise<void> {
    await face.engine.dispose();
    if (attached) return;
    link.post({ kind: 'dispose', seq: 1 });
    link.close(false);
  }
  face.engine.on('state', (state) => state === 'disposed' && void endSession());
  return face.engine;
}
