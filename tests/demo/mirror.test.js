// The demo's server on a first run: an empty folder, and a stand-in for the hub.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { smollm2_135m } from 'inbrowser/local';
import { tempFolder, until } from '../../scripts/processes.ts';
import { serve } from '../support/loopback.js';
import { startDemo } from './demo.js';

const { modelId, revision } = smollm2_135m.model;

test('the model mirror', async (t) => {
  const calls = [];
  const hub = await serve(t, (response) => calls.push(response));
  const nextCall = () => until(() => calls.shift());
  const cache = tempFolder();
  const folder = join(cache, 'models', modelId);
  const demo = await startDemo({ INBROWSER_DEV_CACHE: cache, HF_ENDPOINT: hub.url });
  t.after(() => demo.kill('SIGTERM'));
  const get = (file, headers) => fetch(`${demo.origin}/models/${modelId}/${file}`, { headers });
  const bytesOf = async (response) => Buffer.from(await response.arrayBuffer());
  const content = randomBytes(smollm2_135m.files['tokenizer.json'].size);

  await t.test('reports a refusal by the hub', async () => {
    const answer = get('tokenizer.json');
    (await nextCall()).writeHead(403).end();
    assert.equal((await answer).status, 502);
    assert.match(await (await answer).text(), /answered 403/);
  });

  await t.test('keeps nothing of a download that breaks', async () => {
    const answer = get('tokenizer.json');
    const call = await nextCall();
    call.write(content.subarray(0, 1000));
    const response = await answer;
    call.destroy();
    await assert.rejects(response.arrayBuffer());
    assert.deepEqual(readdirSync(folder), []);
  });

  await t.test('streams one download to all its readers while it arrives', async () => {
    const before = hub.requests.length;
    const [whole, tail] = [get('tokenizer.json'), get('tokenizer.json', { range: 'bytes=2000000-' })];
    const call = await nextCall();
    call.write(content.subarray(0, 1000));
    const early = await get('tokenizer.json', { range: 'bytes=10-999' });
    assert.equal(early.headers.get('content-range'), `bytes 10-999/${content.length}`);
    assert.deepEqual(await bytesOf(early), content.subarray(10, 1000));
    assert.equal((await whole).headers.get('content-length'), `${content.length}`);

    call.end(content.subarray(1000));
    assert.deepEqual(await bytesOf(await whole), content);
    assert.equal((await tail).status, 206);
    assert.deepEqual(await bytesOf(await tail), content.subarray(2_000_000));
    await until(() => readdirSync(folder).includes('tokenizer.json'));
    assert.deepEqual(readFileSync(join(folder, 'tokenizer.json')), content);

    assert.deepEqual(await bytesOf(await get('tokenizer.json')), content);
    assert.deepEqual(
      hub.requests.slice(before).map(({ url }) => url),
      [`/${modelId}/resolve/${revision}/tokenizer.json`],
    );
  });

  await t.test('refuses other files, other sites and a range past the end', async () => {
    const before = hub.requests.length;
    assert.equal((await get('README.md')).status, 404);
    assert.equal((await get('config.json', { 'sec-fetch-site': 'cross-site' })).status, 403);
    assert.equal((await get('config.json', { range: 'bytes=99999-' })).status, 416);
    assert.equal(hub.requests.length, before);
  });

  await t.test('leaves no partial file when it is interrupted', async () => {
    const answer = get('model.safetensors');
    (await nextCall()).write('start');
    await (await answer).body.cancel();
    assert.equal(readdirSync(folder).length, 2);
    await demo.kill('SIGINT');
    assert.deepEqual(readdirSync(folder), ['tokenizer.json']);
  });
});
