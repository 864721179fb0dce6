// Serves models from the development cache, for browsers that cannot reach the hub.
import { type FileHandle, open } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { type RequestHandler, Router } from 'express';
import type { ModelPreset, ModelRef } from 'inbrowser/local';
import { type Download, startDownload } from '../scripts/models.ts';

const CHUNK_BYTES = 1 << 20;
const POLL_MS = 20;

/** Answers `/<modelId>/<file>` for the files that `presets` list, and for no others. */
export function mirrorModels(presets: readonly ModelPreset[]): Router {
  const router = Router();
  for (const { model, files = {} } of presets) {
    for (const [file, { size }] of Object.entries(files)) {
      router.get(`/${model.modelId}/${file}`, mirrorFile(model, file, size));
    }
  }
  return router;
}

/** All readers share one download, and get its bytes as they arrive. */
function mirrorFile(model: ModelRef, file: string, size: number): RequestHandler {
  let running: Download | undefined;
  function join(): Download {
    if (running) return running;
    running = startDownload(model, file);
    running.done.catch((error: Error) => console.error(error.message)).then(() => (running = undefined));
    return running;
  }

  return async (request, response) => {
    // Another site's page must not fill this disk.
    if (request.get('sec-fetch-site') === 'cross-site') return void response.sendStatus(403);
    const ranges = request.range(size);
    if (ranges === -1) return void response.set('content-range', `bytes */${size}`).sendStatus(416);
    const range = Array.isArray(ranges) ? ranges[0] : undefined;
    const { start, end } = range ?? { start: 0, end: size - 1 };

    let reader: Reader;
    try {
      reader = await follow(join());
    } catch (error) {
      return void response.status(502).type('text').send(String(error));
    }
    if (range) response.status(206).set('content-range', `bytes ${start}-${end}/${size}`);
    response.set({ 'accept-ranges': 'bytes', 'content-length': `${end + 1 - start}` }).type(file);
    // A failure cuts the connection, which is how the reader learns of it.
    await pipeline(reader.read(start, end + 1), response).catch(() => {});
    await reader.close();
  };
}

interface Reader {
  read(start: number, end: number): AsyncIterable<Uint8Array>;
  close(): Promise<void>;
}

/** Opens a file that may still be growing. It rejects if the download fails before its first byte. */
async function follow({ path, partial, done }: Download): Promise<Reader> {
  let over = false;
  done.catch(() => {}).then(() => (over = true));

  async function opened(): Promise<FileHandle> {
    for (; !over; await sleep(POLL_MS)) {
      const growing = await open(partial).catch(() => undefined);
      if (growing) return growing;
    }
    await done;
    return open(path);
  }
  const handle = await opened();

  return {
    async *read(position, end) {
      while (position < end) {
        const wasOver = over;
        const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, end - position));
        const { bytesRead } = await handle.read({ buffer, position });
        position += bytesRead;
        if (bytesRead > 0) yield buffer.subarray(0, bytesRead);
        else if (wasOver) throw new Error(`${path} ends early`);
        else await sleep(POLL_MS);
      }
    },
    close: () => handle.close(),
  };
}
