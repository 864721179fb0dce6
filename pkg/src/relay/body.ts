import type { EventPull } from '../../wasm/relay.js';
import { codedError } from '../error.ts';

/**
 * A reader's frames as a response's body. Hosts report a disconnect by cancelling the body or by
 * aborting the request. Either frees the reader, and so does taking nothing for `stallTimeoutMs`.
 */
export function toStream(
  frames: EventPull,
  request: Request,
  stallTimeoutMs: number,
): ReadableStream<Uint8Array> {
  let open = true;
  let deadline: ReturnType<typeof setTimeout> | undefined;
  const free = (): void => {
    if (open) frames.free();
    open = false;
    clearTimeout(deadline);
    request.signal.removeEventListener('abort', free);
  };
  request.signal.addEventListener('abort', free);
  if (request.signal.aborted) free();
  return new ReadableStream({
    // One pull lasts for as long as the consumer keeps up.
    async pull(controller) {
      clearTimeout(deadline);
      const write = (bytes: Uint8Array): boolean => {
        controller.enqueue(bytes);
        return Boolean(controller.desiredSize);
      };
      if (!(open && (await frames.pipe(write)))) {
        free();
        return controller.close();
      }
      deadline = setTimeout(() => {
        free();
        controller.error(codedError('timeout', 'The reader stopped reading.'));
      }, stallTimeoutMs);
      deadline.unref?.();
    },
    cancel: free,
  });
}
