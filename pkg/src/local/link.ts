import { endWorker, holdWorker, listen } from '#device';
import type { LinkListener } from '../../wasm/engine.js';
import { holdHelpers, type Serve } from './threads.ts';
import type { Port } from './types.ts';

/** One session with a worker's host, as crates/engine-wasm/src/worker/link.rs drives it. */
export interface Link {
  /** Whether the worker was started for this session, and ends with it. */
  ownsWorker: boolean;
  /** Tells `listener` what the worker has said so far, and what it says from now on. */
  attach(listener: LinkListener): void;
  post(frame: object): void;
  init(): void;
  /** Whether calls are pending, and Node must wait for them. */
  hold(busy: boolean): void;
  /** Stops listening. `confirmed` says that the host has answered this session's `dispose`. */
  close(confirmed: boolean): void;
  /** A new session: on a new worker if the worker is ours to start, and otherwise on the same. */
  reopen(): Link;
}

export interface LinkOptions {
  /** The user's worker, or the function that starts one of ours. */
  worker: Port | (() => Port);
  /** The `opts` of the `init` frame. */
  opts: object;
  /** The packaged worker, which helper threads run. */
  helperUrl: string;
  /** Called when the engine changes state before a listener is attached. */
  onUnheardState(): void;
}

/** Opens a session. It greets the host at once, while the listener's WebAssembly is still loading. */
export function openLink(options: LinkOptions): Link {
  const { worker: source, opts, helperUrl, onUnheardState } = options;
  const ownsWorker = typeof source === 'function';
  // Random, since a counter would be repeated by another copy of this library on the page.
  const session = crypto.getRandomValues(new Uint32Array(2)).join('-');

  let listener: LinkListener | undefined;
  const early: ((listener: LinkListener) => void)[] = [];
  const tell = (news: (listener: LinkListener) => void): void =>
    listener ? news(listener) : void early.push(news);

  let worker: Port | undefined;
  let helpers: ReturnType<typeof holdHelpers> | undefined;
  let stopListening = (): void => {};

  function receive(message: unknown): void {
    const frame = message as { kind?: string; session?: string } | null;
    // A frame that names no session is for all of them.
    if (!frame?.kind || (frame.session ?? session) !== session) return;
    if (frame.kind === 'serve') helpers?.start(helperUrl, frame as Serve);
    else tell((listener) => listener.receive(frame));
    if (frame.kind === 'state' && !listener) onUnheardState();
  }

  const link: Link = {
    ownsWorker,
    attach(attached) {
      listener = attached;
      early.splice(0).forEach(tell);
    },
    post: (frame) => worker?.postMessage({ ...frame, session }),
    init: () => link.post({ kind: 'init', opts }),
    hold: (busy) => void (ownsWorker && worker && holdWorker(worker, busy)),
    close(confirmed) {
      stopListening();
      helpers?.release({ orphaned: ownsWorker || !confirmed });
      if (ownsWorker && worker) endWorker(worker);
      // The listener holds this link from inside WebAssembly, where no collector would see the cycle.
      worker = helpers = listener = undefined;
    },
    reopen: () => openLink(options),
  };

  try {
    worker = ownsWorker ? source() : source;
    stopListening = listen(worker, receive, (cause, ended) => tell((it) => it.fail(cause, ended)));
    helpers = holdHelpers(worker);
    link.hold(false);
    link.init();
  } catch (error) {
    tell((listener) => listener.fail(String(error), false));
  }
  return link;
}
