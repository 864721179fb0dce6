// What must hold of any deployment: one relay, or several behind a balancer.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { test } from 'node:test';
import { until } from '../../scripts/processes.ts';
import { byHand, scripted } from '../support/relay.js';
import * as wire from './wire.js';

const { answer, assertRefused, cancel, follow, gist, parse, post, replay, start, startWithCall } = wire;

/** `site` gets its `relay` and `upstream` before the first test runs. */
export function testResuming(site) {
  const callsTagged = (tag) => site.upstream.calls.filter((call) => call.script.tag === tag);

  test('each event arrives before the next one exists', async () => {
    const { call, job } = await startWithCall(site.relay, site.upstream, byHand);
    const streams = [await follow(job), await follow(job)];
    for (const [index, word] of ['one', 'two', 'three'].entries()) {
      call.send(word);
      for (const stream of streams) assert.equal((await stream.take(index + 1)).at(-1).text, word);
    }
    call.finish();
    for (const stream of streams)
      assert.deepEqual(gist(await stream.toEnd()), ['one', 'two', 'three', 'usage']);
  });

  test('a stream cut after any byte resumes with the same events, once each', async () => {
    const job = await start(site.relay, scripted({ count: 2 }));
    const whole = await follow(job);
    await whole.toEnd();
    const bytes = Buffer.from(whole.body);
    for (let cut = 0; cut < bytes.length; cut++) {
      const seen = parse(bytes.subarray(0, cut).toString());
      assert.deepEqual([...seen, ...(await replay(job, { from: seen.length }))], answer(2));
    }
  });

  test('a reload at every event, and a replay after the end, cost one upstream call', async () => {
    const tag = randomUUID();
    const { call, job } = await startWithCall(site.relay, site.upstream, scripted({ tag }));
    const expected = answer(12);
    for (let seen = 0; seen < 12; seen++) {
      const [resumed, reloaded] = [await follow(job, { from: seen }), await follow(job)];
      call.send(expected[seen].text);
      assert.deepEqual(await resumed.take(1), [expected[seen]]);
      assert.deepEqual(await reloaded.take(seen + 1), expected.slice(0, seen + 1));
      await Promise.all([resumed.close(), reloaded.close()]);
    }
    call.finish();
    assert.deepEqual(await replay(job), expected);
    assert.deepEqual(await replay(job), expected);
    assert.equal(callsTagged(tag).length, 1);
  });

  test('a lost start response and 20 retries at once make one upstream call', async () => {
    const tag = randomUUID();
    const [body, headers] = [JSON.stringify(scripted({ tag, count: 3 })), { 'idempotency-key': tag }];
    const { port, pathname } = new URL(site.relay.url);
    const lost = connect(port, '127.0.0.1').resume();
    const head = `Content-Type: application/json\r\nIdempotency-Key: ${tag}\r\nContent-Length: ${body.length}`;
    lost.end(`POST ${pathname} HTTP/1.1\r\nHost: localhost\r\n${head}\r\n\r\n${body}`);
    const [jobs] = await Promise.all([
      Promise.all(Array.from({ length: 20 }, () => start(site.relay, body, headers))),
      once(lost, 'close'),
    ]);
    assert.equal(new Set(jobs).size, 1);
    assert.deepEqual(await replay(jobs[0]), answer(3));
    assert.equal(await start(site.relay, body, headers), jobs[0]);
    await assertRefused(post(site.relay, scripted({ tag, count: 4 }), headers), 409, 'conflict');
    assert.equal(callsTagged(tag).length, 1);
  });

  test('a cancel closes the upstream within a second, and every reader sees it', async () => {
    // With two readers the cancel takes the other turn of a balancer than with one.
    for (const readers of [1, 2]) {
      const { call, job } = await startWithCall(site.relay, site.upstream, byHand);
      const streams = await Promise.all(Array.from({ length: readers }, () => follow(job)));
      call.send('so far');
      await streams[0].take(1);
      assert.equal((await cancel(job)).status, 204);
      await until(() => call.response.destroyed, 1000);
      assert.equal((await cancel(job)).status, 204);
      for (const stream of [...streams, await follow(job)]) {
        assert.deepEqual(gist(await stream.toEnd()), ['so far', 'cancelled']);
      }
    }
  });

  test('a cancel that races the end leaves one terminal event', async () => {
    const races = Array.from({ length: 30 }, async (_, count) => {
      const job = await start(site.relay, scripted({ count, gapMs: 1 }));
      const stream = await follow(job);
      await cancel(job);
      const events = await stream.toEnd();
      assert.deepEqual(events.slice(0, -1), answer(events.length - 1).slice(0, -1));
      assert.match(gist(events).at(-1), /^(usage|cancelled)$/);
      assert.deepEqual(await replay(job), events);
    });
    await Promise.all(races);
  });

  test('a disconnect stops nothing', async () => {
    const job = await start(site.relay, scripted({ count: 20, gapMs: 5 }));
    const stream = await follow(job);
    await stream.take(1);
    await stream.close();
    assert.deepEqual(await replay(job), answer(20));
  });

  test('a long answer reads the same live, replayed and from the middle', async () => {
    const job = await start(site.relay, scripted({ count: 5000, padding: 40 }));
    const expected = answer(5000, 40);
    assert.deepEqual(await replay(job), expected);
    for (const from of [0, 1, 2500, 4999])
      assert.deepEqual(await replay(job, { from }), expected.slice(from));
  });
}
