import { listen } from '#device';
import type { Host } from '../../wasm/engine.js';
import type { CodedError } from '../error.ts';
import type { Assets, PlainOptions } from './assets.ts';
import { loadCore } from './core.ts';
import { createRuntime, type Runtime } from './runtime.ts';
import { type Serve, startHelpersThrough } from './threads.ts';
import type { CustomEngine, Port } from './types.ts';

/** Where crates/engine-wasm/src/worker/host.rs gets an engine for the `opts` of an `init`. */
interface EngineSource<Opts> {
  /** The user's way to make one. Without it, the host makes its own from `direct`. */
  factory?: (opts: Opts) => CustomEngine;
  direct(opts: Opts): { options: PlainOptions; runtime: Runtime };
}

/**
 * Answers the page at `scope`. `resolve` turns an `init`'s `opts` into an engine's options and the
 * package's files. The core loads with the first `init`.
 */
export function hostEngine<Opts>(
  scope: Port,
  resolve: (opts: Opts) => { options: PlainOptions; assets: Assets },
  factory?: (opts: Opts) => CustomEngine,
): { dispose(): void } {
  const source: EngineSource<Opts> = {
    factory,
    direct(opts) {
      const { options, assets } = resolve(opts);
      return { options, runtime: createRuntime(assets) };
    },
  };
  const post = (frame: object, session?: string): void =>
    scope.postMessage(session === undefined ? frame : { ...frame, session });

  let host: Host | undefined;
  let loading: Promise<Host> | undefined;
  async function load(opts: Opts): Promise<Host> {
    const core = await loadCore(resolve(opts).assets.engine);
    host = new core.Host(source, post);
    return host;
  }

  function askPage(serve: Serve): boolean {
    const session = host?.helperStarter();
    if (session !== undefined) scope.postMessage({ ...serve, session }, [serve.port]);
    return session !== undefined;
  }

  const stopListening = listen(scope, (message) => {
    const frame = message as { kind?: string; session?: string; opts: Opts } | null;
    if (frame?.kind === 'init') {
      startHelpersThrough(askPage);
      loading ??= load(frame.opts);
    }
    loading?.then(
      (host) => host.receive(message),
      ({ message, code }: CodedError) => {
        // The next `init` tries again.
        loading = undefined;
        if (frame?.kind === 'init') post({ kind: 'reject', seq: 0, message, code }, frame.session);
      },
    );
  });
  post({ kind: 'hello' });
  return {
    dispose() {
      stopListening();
      startHelpersThrough(undefined);
      loading?.then(
        (host) => host.dispose(),
        () => {},
      );
    },
  };
}
