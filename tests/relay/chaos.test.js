// Real clients, random cuts and SIGKILLs. The full run is CHAOS_JOBS=1000, with 20 kills.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { createResumableClient } from 'inbrowser/client';
import { collect } from '../support/loopback.js';
import { scripted, startRelay, startUpstream } from '../support/relay.js';
import { nginx, redis, startNginx, startRedis } from './servers.js';
import { answer, replay } from './wire.js';

const JOBS = Number(process.env.CHAOS_JOBS ?? 150);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const KILLS = Math.floor(JOBS / 50);
const AT_ONCE = 25;

/** Whole numbers below a bound, the same for the same seed. */
function randomFrom(seed) {
  let state = BigInt(seed);
  return (bound) => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 33n) % bound;
  };
}

/** A `fetch` that loses some start responses, and cuts every stream after a random number of bytes. */
function flakyFetch(random, tally) {
  return async (request, init) => {
    const response = await fetch(request, init);
    if (response.status === 201 && random(5) === 0) throw new TypeError('The response was lost');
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

async function chaos(t, upstream, front, relays) {
  const tally = { cuts: 0, kills: 0, usage: 0, producer_lost: 0 };
  const [results, pick] = [[], randomFrom(SEED)];
  let [begun, killing] = [0, Promise.resolve()];

  const run = async (tag) => {
    const random = randomFrom(SEED * 1e6 + tag);
    const [count, fetchImpl] = [5 + random(40), flakyFetch(random, tally)];
    const options = { startUrl: front.url, fetchImpl, reconnectDelayMs: 10, startTimeoutMs: 60_000 };
    const job = createResumableClient(options).stream(scripted({ tag, count, gapMs: 5 }));
    results.push({ tag, count, events: await collect(job), jobId: await job.jobId });
  };
  const kill = async () => {
    await sleep(pick(50));
    await relays[pick(relays.length)].restart();
    tally.kills++;
  };
  const lanes = Array.from({ length: AT_ONCE }, async () => {
    while (begun < JOBS) {
      if (++begun % 50 === 30) killing = killing.then(kill);
      await run(begun);
    }
  });
  // Even after a failure, no lane and no restart may outlast the test.
  await Promise.allSettled(lanes);
  await Promise.all([...lanes, await killing]);

  for (const { tag, count, events, jobId } of results) {
    const ending = events.at(-1).code ?? 'usage';
    const whole = answer(ending === 'usage' ? count : events.length - 1);
    assert.match(ending, /^(usage|producer_lost)$/, events.at(-1).message);
    assert.deepEqual(events.slice(0, -1), whole.slice(0, -1));
    assert.deepEqual(await replay(`${front.url}/${jobId}`), events);
    assert.ok(upstream.calls.filter((call) => call.script.tag === tag).length <= 1, 'billed twice');
    tally[ending]++;
  }
  t.diagnostic(JSON.stringify(tally));
  assert.deepEqual([results.length, tally.kills], [JOBS, KILLS]);
  assert.ok(tally.usage > 0 && tally.producer_lost > 0 && tally.cuts > JOBS / 2, 'the run was too calm');
}

describe(`${JOBS} jobs and ${KILLS} SIGKILLs lose, repeat and reorder nothing`, () => {
  const limits = { leaseMs: 1000 };

  test('the binary on SQLite', async (t) => {
    const upstream = await startUpstream();
    const relay = await startRelay('native', { upstream, limits });
    t.after(() => Promise.all([relay.stop(), upstream.close()]));
    await chaos(t, upstream, relay, [relay]);
  });

  test('the binary and createRelay on Redis, behind nginx', { skip: redis.skip || nginx.skip }, async (t) => {
    const [upstream, store] = [await startUpstream(), await startRedis()];
    const options = { upstream, limits, store: store.url };
    const relays = [await startRelay('native', options), await startRelay('js', options)];
    const front = await startNginx(...relays);
    t.after(() =>
      Promise.all([upstream.close(), ...[front, ...relays, store].map((server) => server.kill())]),
    );
    await chaos(t, upstream, front, relays);
  });
});
