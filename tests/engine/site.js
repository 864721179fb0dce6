// The server that the engine's suites run against: the checkout, and models with faults to order.
import { once } from 'node:events';
import { createReadStream, existsSync, statSync } from 'node:fs';
import { extname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGzip } from 'node:zlib';
import { modelsDir } from '../../scripts/models.ts';
import { ISOLATED, listen } from '../../scripts/serve.ts';
import { root } from '../../scripts/shell.ts';

const TYPES = { '.js': 'text/javascript', '.wasm': 'application/wasm', '.json': 'application/json' };

/**
 * Serves the checkout at `/`, and models at `/models/<faults>/`, where `faults` is a query string
 * (or `-`) about `file` (default: the safetensors). `mounts` and `routes`
 * map a path's first name to a file or folder, or to a handler.
 * `log` records each model request as `{file, from, sent, closed}`; `/log` serves it.
 */
export async function startSite({ isolated = true, mounts = {}, routes = {} } = {}) {
  const log = [];
  async function answer(request, response) {
    const { pathname } = new URL(request.url, 'http://localhost');
    const [, first, ...rest] = pathname.split('/');
    if (routes[first]) return routes[first](request, response);
    if (pathname === '/log') return response.end(JSON.stringify(log));
    if (pathname === '/') return response.setHeader('content-type', 'text/html').end('<!doctype html><body>');
    if (first === 'models') return sendModelFile(request, response, rest, log).catch(() => {});
    const path = first in mounts ? join(mounts[first], ...rest) : join(root, pathname);
    if (!existsSync(path)) return response.writeHead(404).end();
    response.setHeader('content-type', TYPES[extname(path)] ?? 'application/octet-stream');
    await pipeline(createReadStream(path, { highWaterMark: 1 << 20 }), response).catch(() => {});
  }
  const headers = { ...(isolated && ISOLATED), 'access-control-allow-origin': '*' };
  const { origin: url, close } = await listen(answer, { headers });
  return { url, log, close };
}

async function sendModelFile(request, response, [query, ...names], log) {
  const { file: target = 'model.safetensors', ...given } = Object.fromEntries(new URLSearchParams(query));
  const file = names.at(-1);
  const faults = file === target ? given : {};
  const path = join(modelsDir, ...names);
  if (faults.redirect)
    return response.writeHead(302, { location: `${faults.redirect}/${names.join('/')}` }).end();
  if (faults.body) return response.setHeader('content-type', 'text/html').end(faults.body);
  if (faults.status || !existsSync(path)) return response.writeHead(Number(faults.status ?? 404)).end();

  const size = statSync(path).size - Number(faults.short ?? 0);
  const from = 'ignoreRange' in faults ? 0 : Number(request.headers.range?.match(/\d+/)[0] ?? 0);
  const entry = { file, from, sent: 0, closed: false };
  log.push(entry);
  response.on('close', () => {
    entry.closed = true;
  });
  response.statusCode = from > 0 ? 206 : 200;
  response.setHeader('etag', `"${faults.etag ?? 'first'}"`);
  if ('gzip' in faults) response.setHeader('content-encoding', 'gzip');
  else if (!('chunked' in faults)) response.setHeader('content-length', size - from);

  // `cut` and `stall` are shares of the file.
  const stop = Math.floor(size * Number(faults.cut ?? faults.stall ?? 1));
  async function* body() {
    for await (const chunk of from < stop
      ? createReadStream(path, { start: from, end: stop - 1, highWaterMark: 1 << 20 })
      : []) {
      const flip = Number(faults.flip) - from - entry.sent;
      if (flip >= 0 && flip < chunk.length) chunk[flip] ^= 1;
      entry.sent += chunk.length;
      yield chunk;
    }
    if (faults.stall) await once(response, 'close');
    if (faults.cut) {
      // A browser drops what it has not read when the connection breaks.
      await sleep(500);
      throw new Error('cut');
    }
  }
  await pipeline(body, ...('gzip' in faults ? [createGzip({ level: 0 })] : []), response);
}
