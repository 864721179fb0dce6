// What the cache's functions do with the folder of a model's saved context.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { createEngine, deleteCachedModel, listCachedModels } from 'inbrowser/local';
import { tempFolder } from '../../scripts/processes.ts';
import { openPage } from '../support/page.js';
import { sleep } from './inside/check.js';
import { startTinyHost } from './tiny-host.js';

const model = { modelId: 'tiny', file: 'manifest.json' };
// These names are stored, so they may not change.
const [Q4, Q8] = ['context-9b08ebc3e5959015', 'context-795513d0336146ff'];
const OTHER = 'context-0000000000000000';

/** Makes a new cache folder the one in use, with a file in each of `folders`. */
function useCache(...folders) {
  const cache = join(tempFolder(), 'cache');
  process.env.INBROWSER_CACHE = cache;
  for (const folder of folders) {
    mkdirSync(join(cache, folder), { recursive: true });
    writeFileSync(join(cache, folder, 'state.bin'), 'what a user typed');
  }
  return cache;
}

test('a context is not listed, and goes with its model', async (t) => {
  const cache = useCache(Q4, Q8);
  const engine = createEngine((await startTinyHost(t)).options);
  await engine.ensureReady();
  await engine.dispose();
  const folder = readdirSync(cache).find((name) => !name.startsWith('context-'));
  writeFileSync(join(cache, Q4, 'entry.json'), readFileSync(join(cache, folder, 'entry.json')));

  const listed = await listCachedModels();
  assert.equal(listed.length, 1);
  assert.deepEqual([await deleteCachedModel(listed[0]), readdirSync(cache)], [true, [Q8]]);
});

test('a context goes though its model is not cached, and with no dtype every one does', async () => {
  const cache = useCache(Q4, Q8, OTHER);
  assert.deepEqual([await deleteCachedModel({ model }), readdirSync(cache)], [false, [OTHER]]);
});

test('a delete creates nothing, and needs no storage', async () => {
  const cache = useCache();
  assert.deepEqual([await deleteCachedModel({ model }), existsSync(cache)], [false, false]);
  writeFileSync(cache, 'not a folder');
  assert.equal(await deleteCachedModel({ model }), false);
});

test("a delete waits for the context's lock", async () => {
  const cache = useCache(Q4, `${Q4}.lock/holder`);
  const deleting = deleteCachedModel({ model });
  await sleep(1000);
  assert.deepEqual(readdirSync(join(cache, Q4)), ['state.bin']);
  rmSync(join(cache, `${Q4}.lock/holder`), { recursive: true });
  assert.deepEqual([await deleting, readdirSync(cache)], [false, []]);
});

test('a delete removes what a killed process left of its first write', async () => {
  const cache = useCache(`${Q4}.lock/holder`);
  writeFileSync(join(cache, `${Q4}.lock/holder/heartbeat`), '{"at":0}');
  assert.deepEqual([await deleteCachedModel({ model }), readdirSync(cache)], [false, []]);
});

test('in Chromium, a delete creates nothing, and removes a context', async (t) => {
  const page = await openPage(t, (await startTinyHost(t)).url);
  const seen = await page.evaluate(
    async ([model, folders]) => {
      const { deleteCachedModel } = await import('/pkg/dist/local.js');
      const remove = async (directory) => [
        await deleteCachedModel({ model }),
        await Array.fromAsync(directory.keys()),
      ];
      const [opfs, create] = [await navigator.storage.getDirectory(), { create: true }];
      const empty = await remove(opfs);
      const root = await opfs.getDirectoryHandle('inbrowser', create);
      for (const name of folders)
        await (await root.getDirectoryHandle(name, create)).getFileHandle('state.bin', create);
      return { empty, filled: await remove(root) };
    },
    [model, [Q4, Q8, OTHER]],
  );
  assert.deepEqual(seen, { empty: [false, []], filled: [false, [OTHER]] });
});
