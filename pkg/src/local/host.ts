import { listen } from '#device';
import type { Host } from '../../wasm/engine.js';
import type { CodedError } from '../error.ts';
import { loadCore } from './core.ts';
import { startHelpersThrough } from './threads.ts';
import type { Engine, Port } from './types.ts';

/** Answers the page at `scope` with an engine from `factory`. Its core loads with the first `init`. */
export function hostEngine<Options>(
  scope: Port,
  factory: (opts: Options) => Engine,
  coreUrl: (opts: Options) => string,
): { dispose(): void } {
  const post = (frame: unknown): void => scope.postMessage(frame);
  let host: Promise<Host | undefined> | undefined;
  const stopListening = listen(scope, (message) => {
    const frame = message as { kind?: string; opts: Options } | null;
    if (frame?.kind === 'init') {
      startHelpersThrough(scope);
      host ??= loadCore(coreUrl(frame.opts)).then(
        (core) => new core.Host(factory, post),
        ({ message, code }: CodedError) => void post({ kind: 'reject', seq: 0, message, code }),
      );
    }
    void host?.then((host) => host?.receive(message));
  });
  post({ kind: 'hello' });
  return {
    dispose() {
      stopListening();
      startHelpersThrough(undefined);
      void host?.then((host) => host?.dispose());
    },
  };
}
