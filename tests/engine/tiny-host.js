// A host for the tiny packed model of the stored fixtures, whose answers a test can script.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { definePreset } from 'inbrowser/local';
import { root } from '../../scripts/shell.ts';
import { startSite } from './site.js';

const fixture = (name) => readFileSync(join(root, 'tests/fixtures/stored', name));
const FILES = {
  'manifest.json': fixture('manifest-v1.json'),
  'a.bin': fixture('cache-v1/a1800f4f2c7d0efa/0+65517.bin'),
};

/** Where `half` stops. */
export const HALF = 30_000;

/** Answers for `host.script`. Each gets the response, and the bytes that were asked for. */
export const whole = (response, bytes) => response.end(bytes);
export const half = (response, bytes) => response.write(bytes.subarray(0, HALF));
export const hangUp = (response) => response.destroy();
export const status = (code, headers) => (response) => response.writeHead(code, headers).end();

/**
 * Serves the checkout and the model until test `t` ends. `options` loads the model from here.
 *
 * A file's requests take their answers from `script[file]` in order, and the last one stays.
 * `requests[file]` records each as `{from, at, headers, response}`.
 */
export async function startTinyHost(t, script = {}) {
  const requests = { 'manifest.json': [], 'a.bin': [] };
  function host({ url, headers }, response) {
    const file = url.split('/').at(-1);
    const from = Number(headers.range?.match(/\d+/)[0] ?? 0);
    requests[file].push({ from, at: Date.now(), headers, response });
    response.statusCode = from > 0 ? 206 : 200;
    response.setHeader('access-control-expose-headers', '*');
    const answers = script[file] ?? [whole];
    (answers.length > 1 ? answers.shift() : answers[0])(response, FILES[file].subarray(from));
  }
  const { url, close } = await startSite({ routes: { host } });
  t.after(close);
  const preset = definePreset({ model: { modelId: 'tiny', file: 'manifest.json' }, dtype: 'q4' });
  return { url, script, requests, options: { ...preset, weightsBaseUrl: `${url}/host`, threads: 1 } };
}
