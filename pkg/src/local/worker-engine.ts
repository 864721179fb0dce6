import { endWorker, holdWorker, listen } from '#device';
import type { Stub } from '../../wasm/engine.js';
import type { Assets } from './assets.ts';
import { engineFace } from './face.ts';
import { type Serve, spawnHelper } from './threads.ts';
import type { Engine, EngineOptions, Port } from './types.ts';

/** The worker, as the Rust stub drives it. */
export interface Link {
  post(frame: unknown): void;
  init(): void;
  /** Whether calls are pending, and Node must wait for them. */
  hold(busy: boolean): void;
  close(): void;
  /** Starts a new worker after a failure, if the worker is ours to start. */
  reopen(): boolean;
}

export interface Connection {
  /** The user's worker, or the function that starts one of ours. */
  worker: Port | (() => Port);
  /** The `opts` of the `init` frame. */
  opts: object;
  assets: Assets;
  handshakeTimeoutMs?: number;
}

export function workerEngine(options: EngineOptions, connection: Connection): Engine {
  const { worker: source, opts, assets, handshakeTimeoutMs } = connection;
  const ours = typeof source === 'function';

  // What the worker says before the stub's WebAssembly is here has to wait for it.
  let stub: Stub | undefined;
  const early: ((stub: Stub) => void)[] = [];
  const tell = (news: (stub: Stub) => void): void => (stub ? news(stub) : void early.push(news));

  let worker: Port | undefined;
  let stopListening = (): void => {};
  const helpers: (Port | undefined)[] = [];
  function receive(message: unknown): void {
    const serve = message as Serve | null;
    if (serve?.kind === 'serve') helpers.push(spawnHelper(assets.worker, serve));
    else tell((stub) => stub.receive(message));
  }
  function open(): void {
    try {
      worker = ours ? source() : source;
      const onFailure = (cause: string): void => tell((stub) => stub.fail(cause));
      stopListening = listen(worker, receive, onFailure);
      link.hold(false);
      link.init();
    } catch (error) {
      queueMicrotask(() => tell((stub) => stub.fail(String(error))));
    }
  }
  const link: Link = {
    post: (frame) => worker?.postMessage(frame),
    init: () => link.post({ kind: 'init', opts }),
    hold: (busy) => void (ours && worker && holdWorker(worker, busy)),
    close() {
      stopListening();
      for (const ended of [...helpers.splice(0), ours && worker]) if (ended) endWorker(ended);
      worker = undefined;
    },
    reopen() {
      if (ours) open();
      return ours;
    },
  };
  open();

  const engine = engineFace(options, assets.engine, (core, emit) => {
    stub = new core.Stub(link, handshakeTimeoutMs, emit);
    early.splice(0).forEach(tell);
    return stub.engine();
  });
  // The stub closes the link, unless its WebAssembly never came.
  engine.on('state', (state) => state === 'disposed' && void engine.dispose().then(link.close));
  return engine;
}
