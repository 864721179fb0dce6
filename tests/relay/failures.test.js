// Processes and stores that die, pause and fill up.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { tempFolder, until } from '../../scripts/processes.ts';
import { needProgram } from '../support/programs.js';
import { byHand, scripted, startRelay, startUpstream } from '../support/relay.js';
import { during, nginx, redis, startNginx, startRedis } from './servers.js';
import * as wire from './wire.js';

const { answer, assertRefused, follow, gist, metric, post, replay, start, startWithCall, via } = wire;
const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'always'];

const upstream = await startUpstream();
after(upstream.close);

for (const [kind, storeName] of [
  ['native', 'SQLite'],
  ['native', 'Redis'],
  ['js', 'Redis'],
]) {
  describe(`the ${kind} relay on ${storeName}`, { skip: storeName === 'Redis' && redis.skip }, () => {
    /** Resolves to a function that starts one more relay on the same new store. */
    const deployment = async (t, limits) => {
      const store =
        storeName === 'Redis'
          ? (await during(t, startRedis())).url
          : `sqlite:${join(tempFolder(), 'shared.db')}`;
      return () => during(t, startRelay(kind, { upstream, store, limits: { leaseMs: 1500, ...limits } }));
    };

    test('after SIGKILL and a restart, all that was seen is there, then producer_lost', async (t) => {
      const relay = await (await deployment(t))();
      const finished = await start(relay, scripted({ count: 3 }));
      await replay(finished);
      const headers = { 'idempotency-key': 'k'.repeat(22) };
      const { job, body } = await startWithCall(relay, upstream, scripted({ count: 1e6, gapMs: 1 }), headers);
      const calls = upstream.calls.length;
      const stream = await follow(job);
      await stream.take(50);
      await relay.restart();
      const seen = await stream.read();

      assert.equal(await start(relay, body, headers), job);
      const events = [...seen, ...(await replay(job, { from: seen.length }))];
      assert.deepEqual(gist(events), gist(answer(events.length - 1)).with(-1, 'producer_lost'));
      assert.deepEqual(await replay(job), events);
      assert.deepEqual(await replay(finished), answer(3));
      assert.equal(upstream.calls.length, calls);
    });

    test('another instance leaves a live job alone, and ends it once its producer is paused', async (t) => {
      const launch = await deployment(t);
      const producer = await launch();
      const { call, job } = await startWithCall(producer, upstream, byHand);
      const other = await launch();
      const [near, far] = [await follow(job), await follow(via(other, job))];
      await sleep(2500);
      call.send('before');
      await far.take(1);

      // Stopped inside a write, a process would keep SQLite's lock. It is let go and stopped again.
      const ended = far.toEnd();
      do {
        producer.signal('SIGCONT');
        await sleep(30);
        producer.signal('SIGSTOP');
      } while (!(await Promise.race([ended, sleep(5000, false, { ref: false })])));
      call.send('too late');
      producer.signal('SIGCONT');
      for (const events of [await ended, await near.toEnd(), await replay(job)]) {
        assert.deepEqual(gist(events), ['before', 'producer_lost']);
      }
      await call.closed;
    });

    test('SIGTERM gives jobs a grace period, then ends them', async (t) => {
      const relay = await (await deployment(t, { shutdownGraceMs: 1500 }))();
      const quick = await startWithCall(relay, upstream, byHand);
      const slow = await startWithCall(relay, upstream, byHand);
      const streams = [await follow(quick.job), await follow(slow.job)];
      slow.call.send('so far');
      const exited = relay.kill('SIGTERM');
      await until(async () => (await post(relay, scripted({ count: 0 }))).status === 503);
      await assertRefused(post(relay, byHand), 503, 'shutting_down');
      quick.call.finish();
      assert.deepEqual(await streams[0].toEnd(), answer(0));
      assert.deepEqual(gist(await streams[1].toEnd()), ['so far', 'shutting_down']);
      assert.equal(await exited, 0);
      await relay.restart();
      assert.deepEqual(gist(await replay(slow.job)), ['so far', 'shutting_down']);
    });
  });
}

const prlimit = needProgram('prlimit');

test('on a full disk nothing unstored is shown, and jobs end once there is room', {
  skip: prlimit.skip,
}, async (t) => {
  const wrapper = ['sh', '-c', 'trap "" XFSZ; exec "$@"', 'sh'];
  const relay = await during(
    t,
    startRelay('native', { upstream, wrapper, limits: { maxBufferBytes: 5000 } }),
  );
  const limitFiles = (bytes) => execFileSync(prlimit.path, ['--pid', String(relay.pid), `--fsize=${bytes}:`]);
  const small = await startWithCall(relay, upstream, byHand);
  const large = await startWithCall(relay, upstream, byHand);
  const streams = [await follow(small.job), await follow(large.job)];

  limitFiles(0);
  const ends = streams.map((stream) => stream.toEnd());
  small.call.send('held back');
  small.call.finish();
  await until(async () => (await metric(relay, 'store_errors_total')) > 1);
  for (let count = 0; count < 20; count++) large.call.send('x'.repeat(1000));
  await large.call.closed;
  await assertRefused(post(relay, byHand), 500, 'store_failed');
  assert.equal((await fetch(`${relay.origin}/healthz`)).status, 503);
  for (const { body } of streams) assert.equal(body, ': stream-open\n\n');

  limitFiles('unlimited');
  assert.deepEqual(gist(await ends[0]), ['held back', 'usage']);
  assert.deepEqual(gist(await ends[1]), [...Array(5).fill('x'.repeat(1000)), 'store_failed']);
  assert.equal(relay.output.match(/The store is failing/g).length, 1);
});

describe('both relays on one Redis, behind nginx', {
  skip: redis.skip || nginx.skip,
  concurrency: true,
}, () => {
  const pair = async (t, redisArgs, options) => {
    const [store, upstream] = [await during(t, startRedis(...redisArgs)), await startUpstream()];
    t.after(upstream.close);
    const launch = (kind) => during(t, startRelay(kind, { upstream, store: store.url, ...options }));
    const relays = [await launch('native'), await launch('js')];
    const front = await during(t, startNginx(...relays));
    // One job on each instance, and a reader on each for both.
    const jobs = [await startWithCall(front, upstream, byHand), await startWithCall(front, upstream, byHand)];
    const streams = [];
    for (const { job } of [jobs[0], jobs[0], jobs[1], jobs[1]]) streams.push(await follow(job));
    for (const { call } of jobs) call.send('before');
    for (const stream of streams) await stream.take(1);
    return { store, relays, front, jobs, streams };
  };

  for (const redisClient of ['redis', 'ioredis']) {
    test(`lose nothing while Redis is down for 5 s (${redisClient})`, async (t) => {
      const { store, front, jobs, streams } = await pair(t, DURABLE, {
        redisClient,
        limits: { leaseMs: 4000 },
      });
      await store.kill();
      const ends = streams.map((stream) => stream.toEnd());
      for (const { call } of jobs) call.send('during');
      const unknown = `${front.url}/${'0'.repeat(32)}/stream`;
      await Promise.all([
        sleep(5000),
        ...[1, 2].map(() => assertRefused(fetch(unknown), 502, 'store_failed')),
      ]);
      for (const { body } of streams) assert.doesNotMatch(body, /during/);
      await store.restart();
      await until(() => streams.every(({ body }) => body.includes('during')));
      await sleep(1500);
      for (const { call } of jobs) call.finish();
      for (const events of await Promise.all(ends))
        assert.deepEqual(gist(events), ['before', 'during', 'usage']);
    });
  }

  test('close their streams and upstream calls when Redis forgets everything', async (t) => {
    const { store, jobs, streams } = await pair(t, []);
    store.command('FLUSHALL');
    for (const stream of streams) assert.deepEqual(gist(await stream.read()), ['before']);
    for (const { call, job } of jobs)
      await Promise.all([call.closed, assertRefused(fetch(`${job}/stream`), 404, 'not_found')]);
  });

  test('leave no gap in a log when Redis comes back with an older snapshot', async (t) => {
    const { store, jobs, streams } = await pair(t, [], { limits: { leaseMs: 4000 } });
    store.command('SAVE');
    for (const { call } of jobs) for (const text of ['forgotten', 'too']) call.send(text);
    for (const stream of streams) await stream.take(3);
    await store.restart();
    for (const { call } of jobs) call.send('after');
    for (const stream of streams) assert.deepEqual(gist(await stream.read()), ['before', 'forgotten', 'too']);
    for (const { call, job } of jobs) {
      await call.closed;
      await assertRefused(fetch(`${job}/stream?from=3`), 416, 'log_lost');
      assert.deepEqual(gist(await replay(job)), ['before', 'producer_lost']);
    }
  });

  test("end a dead instance's job within 15 s by default, and no other", async (t) => {
    const { relays, jobs } = await pair(t, []);
    await relays[0].kill();
    const killed = Date.now();
    assert.deepEqual(gist(await replay(jobs[0].job)), ['before', 'producer_lost']);
    assert.ok(Date.now() - killed < 15_000);
    jobs[1].call.finish();
    assert.deepEqual(gist(await replay(jobs[1].job)), ['before', 'usage']);
  });

  test('fence an instance that wakes past its lease, and hand over the readers of one that stops', async (t) => {
    const { relays, jobs, streams } = await pair(t, [], { limits: { leaseMs: 2500, shutdownGraceMs: 0 } });
    relays[0].signal('SIGSTOP');
    await streams[1].toEnd();
    jobs[0].call.send('too late');
    relays[0].signal('SIGCONT');
    assert.deepEqual(gist(await streams[0].toEnd()), ['before', 'producer_lost']);

    assert.equal(await relays[0].kill('SIGTERM'), 0);
    assert.deepEqual(gist(await streams[2].read()), ['before']);
    assert.doesNotMatch(streams[2].body, /DONE/);
    jobs[1].call.finish();
    assert.deepEqual(gist(await replay(jobs[1].job, { from: 1 })), ['usage']);
  });
});
