// Node processes that want the same model, when the one with the lock is killed or stopped.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { createWorkerEngine, deleteCachedModel, smollm2_135m } from 'inbrowser/local';
import { openDirectoryLock } from '../../pkg/src/local/device/directory-lock.ts';
import { fetchModel } from '../../scripts/models.ts';
import { tempFolder } from '../../scripts/processes.ts';
import { root } from '../../scripts/shell.ts';
import { sleep, until } from './inside/check.js';
import { half, startTinyHost, whole } from './tiny-host.js';

await fetchModel(smollm2_135m.model);
const soon = (condition) => until(condition, String(condition), 60_000);

/** Runs stopping-load.js on `cache` until test `t` ends. */
function start(t, cache, ...args) {
  const script = join(root, 'tests/engine/stopping-load.js');
  const child = spawn(process.execPath, [script, ...args.map((arg) => JSON.stringify(arg))], {
    env: { ...process.env, INBROWSER_CACHE: cache },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.after(() => child.kill('SIGKILL'));
  let output = '';
  child.stdout.on('data', (text) => {
    output += text;
  });
  const closed = once(child, 'close');
  return {
    kill: (signal) => child.kill(signal),
    stops: () => soon(() => output.includes('stopping')),
    loads: () => closed.then(() => assert.match(output, /ready/)),
  };
}

/** Asserts that `cache` holds one whole model, and nothing else. */
function assertTidy(cache) {
  const [folder, ...others] = readdirSync(cache);
  const { shards, resume } = JSON.parse(readFileSync(join(cache, folder, 'entry.json')));
  assert.deepEqual([others, resume, readdirSync(join(cache, folder)).length], [[], null, shards.length + 1]);
}

async function smollm2(t) {
  const { url } = await startTinyHost(t);
  return (faults) => ({ ...smollm2_135m, threads: 1, weightsBaseUrl: `${url}/models/${faults}` });
}

describe('the lock of a download', { concurrency: true, timeout: 180_000 }, () => {
  test('leaves no debris after a kill in mid-write, once the model has loaded', async (t) => {
    const [cache, options] = [tempFolder(), await smollm2(t)];
    await start(t, cache, options('-'), {
      signal: 'SIGKILL',
      call: 'rename',
      path: 'entry.json$',
      nth: 6,
    }).stops();
    // The next shard may happen to replace the one that was never listed. None replaces this.
    writeFileSync(join(cache, readdirSync(cache).sort()[0], '1+1.bin'), '?');
    await start(t, cache, options('-')).loads();
    assertTidy(cache);
  });

  test('leaves no debris after a kill in the first write, or a dispose, once the model is deleted', async (t) => {
    const [cache, options] = [tempFolder(), await smollm2(t)];
    await start(t, cache, options('-'), { signal: 'SIGKILL', call: 'rename', path: '.bin$', nth: 1 }).stops();
    process.env.INBROWSER_CACHE = cache;
    assert.deepEqual([await deleteCachedModel(smollm2_135m), readdirSync(cache)], [true, []]);

    const engine = createWorkerEngine(options('stall=0.2'));
    engine.ensureReady().catch(() => {});
    await soon(() => engine.progress?.fraction > 0.05);
    await engine.dispose();
    assert.equal(readdirSync(cache).length, 1, 'the lock is released');
    assert.deepEqual([await deleteCachedModel(smollm2_135m), readdirSync(cache)], [true, []]);
  });

  test('is free at once when its process has exited', async (t) => {
    const [cache, host] = [tempFolder(), await startTinyHost(t, { 'a.bin': [half, whole] })];
    const dead = start(t, cache, host.options);
    await soon(() => host.requests['a.bin'].length === 1);
    dead.kill('SIGKILL');
    await dead.loads().catch(() => {});
    const closed = new AbortController();
    t.after(() => closed.abort());
    const lock = readdirSync(cache).find((name) => name.endsWith('.lock'));
    assert.ok(await openDirectoryLock(join(cache, lock.slice(0, -5)), closed.signal).tryAcquire(false));
  });

  test('is taken from a process that stopped in mid-write, which then changes nothing', async (t) => {
    const [cache, options] = [tempFolder(), await smollm2(t)];
    const stop = { signal: 'SIGSTOP', call: 'rename', path: 'entry.json$', nth: 3 };
    // It could never finish the download itself.
    const first = start(t, cache, options('stall=0.1'), stop);
    await first.stops();
    await start(t, cache, options('-')).loads();
    first.kill('SIGCONT');
    await first.loads();
    assertTidy(cache);
  });

  test('goes to one of two that both find it stale', async (t) => {
    let finish;
    const held = (response, bytes) => {
      finish = () => whole(response, bytes);
    };
    const [cache, host] = [tempFolder(), await startTinyHost(t, { 'a.bin': [half, held, whole] })];
    const requests = host.requests['a.bin'];
    const dead = start(t, cache, host.options);
    await soon(() => requests.length === 1);
    dead.kill('SIGKILL');

    // The slow one has decided to remove the stale lock, and does so after the quick one has its own.
    const slow = start(t, cache, host.options, { signal: 'SIGSTOP', call: 'rmSync', path: '.lock', nth: 1 });
    await slow.stops();
    const quick = start(t, cache, host.options);
    await soon(() => finish);
    slow.kill('SIGCONT');
    await sleep(2000);
    finish();
    await Promise.all([slow.loads(), quick.loads()]);
    assert.equal(requests.length, 2);
    assertTidy(cache);
  });
});
