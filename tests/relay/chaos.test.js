// Real clients under random cuts, nonsense, Stops, stalls and SIGKILLs. The full run is CHAOS_JOBS=1000.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { createIdempotencyKey, createResumableClient } from 'inbrowser/client';
import { until } from '../../scripts/processes.ts';
import { needProgram } from '../support/programs.js';
import { scripted, startRelay, startUpstream } from '../support/relay.js';
import { nginx, redis, startNginx, startRedis } from './servers.js';
import { answer, replay } from './wire.js';

const JOBS = Number(process.env.CHAOS_JOBS ?? 150);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const KILLS = Math.floor(JOBS / 50);
const AT_ONCE = 25;
/** Longer than a lease, and than the relay waits for either store. */
const STALL_MS = 3500;

const NONSENSE = [
  ...[400, 404, 405, 413, 416, 421].map((status) => () => new Response('Nope', { status })),
  () => Response.json({ error: 'Not Found' }, { status: 404 }),
  () => new Response('<h1>Welcome to our hotel</h1>', { headers: { 'content-type': 'text/html' } }),
  () => new Response('data: {}\n\ndata: [DONE]\n\n', { headers: { 'content-type': 'text/event-stream' } }),
];

/** Whole numbers below a bound, the same for the same seed. */
function randomFrom(seed) {
  let state = BigInt(seed);
  return (bound) => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 33n) % bound;
  };
}

/** A proxy that answers some requests with nonsense, loses some responses, and cuts every stream. */
function flakyFetch(random, tally) {
  return async (request, init) => {
    if (random(6) === 0) {
      tally.nonsense++;
      return NONSENSE[random(NONSENSE.length)]();
    }
    const response = await fetch(request, init);
    if ([201, 204].includes(response.status) && random(5) === 0) throw new TypeError('The response was lost');
    if (response.status !== 200) return response;
    let left = random(900);
    const cutter = new TransformStream({
      transform(bytes, output) {
        output.enqueue(bytes.subarray(0, left));
        left -= bytes.length;
        if (left > 0) return;
        tally.cuts++;
        output.terminate();
      },
    });
    return new Response(response.body.pipeThrough(cutter), response);
  };
}

/**
 * Reads one job as an app would: again and again, until it is `over`. With `stopAfterMs` the job
 * would never end by itself, and is cancelled wherever it has got to.
 */
async function readJob(client, request, stopAfterMs) {
  const [idempotencyKey, events] = [createIdempotencyKey(), []];
  let [job, jobId] = [];
  const stopped = stopAfterMs === undefined || sleep(stopAfterMs).then(() => job.cancel());
  do {
    job = jobId
      ? client.resume(jobId, { from: events.length })
      : client.stream({ ...request, idempotencyKey });
    jobId = await job.jobId.catch(() => undefined);
    for await (const event of job) if (event.kind !== 'error' || job.over) events.push(event);
  } while (!job.over);
  await stopped;
  return { jobId, events };
}

async function chaos(t, { upstream, front, relays, stallStore }) {
  const tally = { cuts: 0, nonsense: 0, stalls: 0, usage: 0, cancelled: 0, producer_lost: 0 };
  const [results, kills, pick] = [[], [], randomFrom(SEED)];
  let [begun, mishaps] = [0, Promise.resolve()];

  const run = async (tag) => {
    const random = randomFrom(SEED * 1e6 + tag);
    const stopAfterMs = random(4) === 0 ? random(200) : undefined;
    const [count, fetchImpl] = [stopAfterMs === undefined ? 5 + random(40) : 1e9, flakyFetch(random, tally)];
    const client = createResumableClient({
      startUrl: front.url,
      fetchImpl,
      reconnectDelayMs: 10,
      startTimeoutMs: 60_000,
    });
    const began = performance.now();
    const outcome = await readJob(client, scripted({ tag, count, gapMs: 5 }), stopAfterMs);
    results.push({ tag, count, stopAfterMs, began, ended: performance.now(), ...outcome });
  };
  const kill = async () => {
    await sleep(pick(50));
    const began = performance.now();
    await relays[pick(relays.length)].restart();
    kills.push({ began, ended: performance.now() });
  };
  const startedInStalls = [];
  const stall = async () => {
    const resume = await stallStore();
    startedInStalls.push(...[1, 2, 3, 4].map((n) => run(JOBS + 4 * tally.stalls + n)));
    await sleep(STALL_MS);
    await resume();
    tally.stalls++;
  };
  const lanes = Array.from({ length: AT_ONCE }, async () => {
    while (begun < JOBS) {
      const tag = ++begun;
      if (tag % 50 === 30) mishaps = mishaps.then(kill);
      if (tag % 100 === 55) mishaps = mishaps.then(stall);
      await run(tag);
    }
  });
  // Even after a failure, no lane and no restart may outlast the test.
  await Promise.allSettled(lanes);
  await mishaps;
  await Promise.allSettled(startedInStalls);
  await Promise.all([...lanes, ...startedInStalls]);

  for (const { tag, count, stopAfterMs, began, ended, events, jobId } of results) {
    const ending = events.at(-1).code ?? 'usage';
    const whole = answer(ending === 'usage' ? count : events.length - 1);
    const wasKilled = kills.some((kill) => kill.began < ended && kill.ended > began);
    const expected = [stopAfterMs === undefined ? 'usage' : 'cancelled', wasKilled && 'producer_lost'];
    assert.ok(expected.includes(ending), `${ending}: ${events.at(-1).message}`);
    assert.deepEqual(events.slice(0, -1), whole.slice(0, -1));
    // So `over` came with the log's own ending, and not while the job lived.
    assert.deepEqual(await replay(`${front.url}/${jobId}`), events);
    assert.ok(upstream.calls.filter((call) => call.script.tag === tag).length <= 1, 'billed twice');
    tally[ending]++;
  }
  await until(() => upstream.calls.every(({ response }) => response.destroyed || response.writableEnded));
  t.diagnostic(JSON.stringify(tally));
  assert.deepEqual([results.length, kills.length], [JOBS + 4 * tally.stalls, KILLS]);
  assert.ok(Object.values(tally).every(Boolean) && tally.cuts > JOBS / 2, 'the run was too calm');
}

describe(`${JOBS} jobs and ${KILLS} SIGKILLs lose, repeat and reorder nothing, and every Stop arrives`, () => {
  const [limits, sqlite] = [{ leaseMs: 2000 }, needProgram('sqlite3')];

  test('the binary on SQLite', { skip: sqlite.skip }, async (t) => {
    const upstream = await startUpstream();
    const relay = await startRelay('native', { upstream, limits });
    t.after(() => Promise.all([relay.stop(), upstream.close()]));
    async function stallStore() {
      const shell = spawn(sqlite.path, ['-bail', '-cmd', '.timeout 30000', join(relay.folder, 'relay.db')]);
      shell.stdin.write("BEGIN IMMEDIATE; SELECT 'locked';\n");
      await once(shell.stdout, 'data');
      return () => Promise.all([once(shell, 'close'), shell.stdin.end()]);
    }
    await chaos(t, { upstream, front: relay, relays: [relay], stallStore });
  });

  test('the binary and createRelay on Redis, behind nginx', { skip: redis.skip || nginx.skip }, async (t) => {
    const [upstream, store] = [await startUpstream(), await startRedis()];
    const options = { upstream, limits, store: store.url };
    const relays = [await startRelay('native', options), await startRelay('js', options)];
    const front = await startNginx(...relays);
    t.after(() =>
      Promise.all([upstream.close(), ...[front, ...relays, store].map((server) => server.kill())]),
    );
    function stallStore() {
      store.signal('SIGSTOP');
      return () => store.signal('SIGCONT');
    }
    await chaos(t, { upstream, front, relays, stallStore });
  });
});
