// What a release has written must open in every later one. A new format adds a fixture, and changes none.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { createEngine, definePreset, listCachedModels } from 'inbrowser/local';
import { tempFolder } from '../../scripts/processes.ts';
import { root } from '../../scripts/shell.ts';
import { read, user } from '../engine/inside/check.js';
import { redis, startRedis } from '../relay/servers.js';
import { answer, replay, start } from '../relay/wire.js';
import { scripted, startRelay, startUpstream, token } from '../support/relay.js';

/** A new folder, with a copy of each fixture under the name that `files` gives it. */
function folderWith(files) {
  const folder = tempFolder();
  for (const [name, fixture] of Object.entries(files))
    cpSync(join(root, 'tests/fixtures/stored', fixture), join(folder, name), { recursive: true });
  return folder;
}

const model = { modelId: 'tiny', file: 'manifest.json' };

async function assertAnswers(options) {
  const engine = createEngine({ ...definePreset({ model, dtype: 'q4' }), ...options });
  const { end } = await read(engine.generate(user('Hello'), { maxNewTokens: 2 }));
  await engine.dispose();
  assert.equal(end.kind, 'usage', end.message);
}

test('a version 1 cache loads, with no files to fall back on', async () => {
  process.env.INBROWSER_CACHE = folderWith({ '.': 'cache-v1' });
  const sha256 = 'a4d01c49ab1fdbaf47b3fef742c99eff52f49965bda1e307acce4ab3bc607c29';
  assert.deepEqual(await listCachedModels(), [{ model, dtype: 'q4', bytes: 65_517, complete: true }]);
  await assertAnswers({ files: { 'manifest.json': { size: 430, sha256 } }, weightsBaseUrl: tempFolder() });
});

test('a version 1 packed model loads', async () => {
  const shard = 'cache-v1/a1800f4f2c7d0efa/0+65517.bin';
  await assertAnswers({
    weightsBaseUrl: folderWith({ 'tiny/manifest.json': 'manifest-v1.json', 'tiny/a.bin': shard }),
  });
});

/** The store holds one job of Ada's, which she started with the `Idempotency-Key` "first". */
async function assertHoldsJob(t, kind, store, jobId) {
  const upstream = await startUpstream();
  t.after(upstream.close);
  const relay = await startRelay(kind, { upstream, store, auth: true });
  t.after(() => relay.stop());
  const headers = { authorization: `Bearer ${token({ sub: 'ada' })}` };
  const job = `${relay.url}/${jobId}`;
  assert.deepEqual(await replay(job, { headers }), answer(3));
  const again = await start(relay, scripted({ count: 3, gapMs: 20 }), {
    ...headers,
    'idempotency-key': 'first',
  });
  assert.deepEqual([again, upstream.calls], [job, []]);
}

test('a version 1 SQLite file keeps its job', async (t) => {
  const file = join(folderWith({ 'relay.db': 'relay-v1.sqlite' }), 'relay.db');
  await assertHoldsJob(t, 'native', `sqlite:${file}`, '3b6c7c2f2860e05d1a08ae9f6620c1fd');
});

test('version 1 Redis keys keep their job', { skip: redis.skip }, async (t) => {
  const server = await startRedis('--dir', folderWith({ 'dump.rdb': 'relay-v1.rdb' }));
  t.after(() => server.kill());
  for (const kind of ['native', 'js'])
    await assertHoldsJob(t, kind, server.url, '3df8656e586df692121f3138b8044a5b');
});
