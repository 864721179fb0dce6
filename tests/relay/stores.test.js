// Stores that stall, fill their disk, are paid by the command, or live on a clock that steps.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { createResumableClient } from 'inbrowser/client';
import { tempFolder, until } from '../../scripts/processes.ts';
import { collect } from '../support/loopback.js';
import { needProgram } from '../support/programs.js';
import { byHand, scripted, startRelay, startUpstream } from '../support/relay.js';
import { steppingClock } from './clock.js';
import { during, redis, startRedis, startRedisWith } from './servers.js';
import { answer, assertRefused, follow, gist, post, replay, start, startWithCall, via } from './wire.js';

const upstream = await startUpstream();
after(upstream.close);

describe('on Redis', { skip: redis.skip, concurrency: true }, () => {
  for (const [kind, redisClient] of [['native'], ['js', 'redis'], ['js', 'ioredis']]) {
    test(`a start during a stall of 4 s runs once (${redisClient ?? kind})`, async (t) => {
      const store = await during(t, startRedis());
      const relay = await during(t, startRelay(kind, { upstream, store: store.url, redisClient }));
      await replay(await start(relay, scripted({ count: 1 })));
      store.signal('SIGSTOP');
      const client = createResumableClient({ startUrl: relay.url, startTimeoutMs: 60_000 });
      const events = collect(client.stream(scripted({ tag: t.name, count: 3 })));
      await Promise.all([sleep(4000), until(() => relay.output.includes('The store is failing'))]);
      store.signal('SIGCONT');
      assert.deepEqual(await events, answer(3));
      assert.equal(upstream.calls.filter((call) => call.script.tag === t.name).length, 1);
    });
  }

  test('a start that its caller has given up is not run when a long stall ends', async (t) => {
    const store = await during(t, startRedis());
    const relay = await during(t, startRelay('native', { upstream, store: store.url }));
    await replay(await start(relay, scripted({ count: 1 })));
    store.signal('SIGSTOP');
    const request = scripted({ tag: t.name, count: 1 });
    const key = { 'idempotency-key': 'k'.repeat(22) };
    await assertRefused(post(relay, request, key), 500, 'store_failed');
    await sleep(11_000);
    store.signal('SIGCONT');
    await sleep(1000);
    assert.deepEqual(gist(await replay(await start(relay, request, key))), ['producer_lost']);
    assert.ok(!upstream.calls.some((call) => call.script.tag === t.name));
  });

  for (const kind of ['native', 'js']) {
    test(`an idle relay sends under 10 commands a minute (${kind})`, async (t) => {
      const store = await during(t, startRedis());
      const relay = await during(t, startRelay(kind, { upstream, store: store.url }));
      await replay(await start(relay, scripted({ count: 1 })));
      let commands = '';
      const monitor = connect(store.port, '127.0.0.1').on('error', () => {});
      monitor.on('data', (text) => (commands += text)).write('MONITOR\r\n');
      await sleep(61_000);
      monitor.destroy();
      // Those that a script makes count too. One look for dead jobs must be among them.
      const count = commands.split('\r\n').length - 2;
      assert.ok(count < 10 && commands.includes('overdue'), commands.slice(0, 2000));
    });
  }
});

describe('a step of the clock', { skip: needProgram('faketime').skip, concurrency: true }, () => {
  const deployments = {
    async SQLite(t, env) {
      const store = `sqlite:${join(tempFolder(), 'shared.db')}`;
      return () => during(t, startRelay('native', { upstream, store, env, limits: { leaseMs: 3000 } }));
    },
    async Redis(t, env) {
      const { url: store } = await during(t, startRedisWith({ env }));
      return (kind) => during(t, startRelay(kind, { upstream, store, limits: { leaseMs: 3000 } }));
    },
  };
  for (const [name, deploy] of Object.entries(deployments)) {
    test(`ends no live job and spares no dead one, on ${name}`, {
      skip: name === 'Redis' && redis.skip,
    }, async (t) => {
      const clock = steppingClock();
      const launch = await deploy(t, clock.env);
      const [producer, watcher] = [await launch('native'), await launch('js')];
      const { call, job } = await startWithCall(producer, upstream, byHand);
      const stream = await follow(via(watcher, job));
      // Each step may or may not fall between a renewal and a sweep, so there are many.
      for (let step = 0; step < 25; step++) await sleep(170).then(() => clock.step(60));
      call.send('alive');
      assert.deepEqual(gist(await stream.take(1)), ['alive']);

      await producer.kill();
      clock.step(-3600);
      const ended = await Promise.race([stream.toEnd(), sleep(20_000, [], { ref: false })]);
      assert.deepEqual(gist(ended), ['alive', 'producer_lost']);
    });
  }
});

describe('on SQLite', () => {
  const [unshare, mounting] = [
    ['unshare', '--map-root-user', '--mount'],
    'mount -t tmpfs -o size=16m none "$0"',
  ];
  const cannotMount =
    spawnSync(unshare[0], [...unshare.slice(1), 'sh', '-c', mounting, tempFolder()]).status !== 0;
  assert.ok(!(cannotMount && process.env.CI), 'unshare cannot mount a tmpfs, and CI skips nothing');
  const onSmallDisk = { skip: cannotMount && 'unshare cannot mount a tmpfs' };

  /** The binary, with its file on a disk of 16 MB that only it has. `disk` is the way there from outside. */
  async function startOnSmallDisk(t, limits) {
    const folder = tempFolder();
    const wrapper = [...unshare, 'sh', '-c', `${mounting} && exec "$@"`, folder];
    const store = `sqlite:${folder}/relay.db`;
    const relay = await during(t, startRelay('native', { upstream, store, wrapper, limits }));
    return { relay, disk: `/proc/${relay.pid}/root${folder}` };
  }

  /** Whether a job of 1 MB runs to its end. */
  async function runs(relay) {
    const response = await post(relay, scripted({ count: 100, padding: 10_000 }));
    const { jobId } = await response.json();
    return response.ok && (await replay(`${relay.url}/${jobId}`)).at(-1).kind === 'usage';
  }

  test(
    'a store that has used up its disk refuses jobs, loses none, and recovers as they expire',
    onSmallDisk,
    async (t) => {
      const { relay } = await startOnSmallDisk(t, { retentionMs: 8000 });
      const first = await start(relay, scripted({ count: 3 }));
      for (const round of [1, 2]) {
        const hung = sleep(20_000, 'hung', { ref: false });
        let count = 0;
        while ((await Promise.race([runs(relay), hung])) === true) assert.ok(++count < 16, 'it never filled');
        await assertRefused(post(relay, byHand), 429, 'rate_limited', /full/);
        if (round === 1) assert.deepEqual([count > 4, await replay(first)], [true, answer(3)]);
        await until(() => sleep(200).then(() => runs(relay)));
      }
      assert.match(relay.output, /The store is full/);
    },
  );

  test('a job waits while something else fills the disk, and then goes on', onSmallDisk, async (t) => {
    const { relay, disk } = await startOnSmallDisk(t, {});
    const { call, job } = await startWithCall(relay, upstream, byHand);
    assert.throws(() => writeFileSync(join(disk, 'other'), Buffer.alloc(17 << 20)), { code: 'ENOSPC' });
    call.send('held back');
    call.finish();
    await until(() => relay.output.includes('The store is failing'));
    rmSync(join(disk, 'other'));
    assert.deepEqual(gist(await replay(job)), ['held back', 'usage']);
  });

  test('the store has a size limit of its own', async (t) => {
    const relay = await during(t, startRelay('native', { upstream, more: 'sqlite_store_bytes = 3_000_000' }));
    assert.deepEqual([await runs(relay), await runs(relay), await runs(relay)], [true, true, false]);
    await assertRefused(post(relay, byHand), 429, 'rate_limited', /full/);
  });

  test('an expired answer is in no file, though an older job still runs, and the files are private', async (t) => {
    const relay = await during(t, startRelay('native', { upstream, limits: { retentionMs: 500 } }));
    const files = () =>
      readdirSync(relay.folder)
        .filter((name) => name.startsWith('relay.db'))
        .map((name) => join(relay.folder, name));
    const holds = (text) =>
      execFileSync('cat', files(), { encoding: 'latin1', maxBuffer: 1e8 }).includes(text);
    const [older, newer] = [
      await startWithCall(relay, upstream, byHand),
      await startWithCall(relay, upstream, byHand),
    ];
    const streams = [await follow(older.job), await follow(newer.job)];
    newer.call.send('a private answer');
    older.call.send('still running');
    for (const stream of streams) await stream.take(1);
    assert.ok(holds('a private answer'));
    newer.call.finish();
    await until(() => !holds('a private answer'), 15_000);
    older.call.finish();
    assert.deepEqual(gist(await streams[0].toEnd()), ['still running', 'usage']);

    const modes = () => files().map((file) => statSync(file).mode & 0o777);
    assert.deepEqual(modes(), [0o600, 0o600, 0o600]);
    for (const file of files()) chmodSync(file, 0o644);
    await relay.restart();
    assert.deepEqual(modes(), [0o600, 0o600, 0o600]);
  });
});
