// Every limit, and readers that misbehave, against both relays.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { after, describe, test } from 'node:test';
import { megabytes, until } from '../../scripts/processes.ts';
import { byHand, scripted, startRelay, startUpstream, token } from '../support/relay.js';
import * as wire from './wire.js';

const { answer, assertRefused, cancel, follow, gist, post, replay, start, startWithCall } = wire;
const linuxOnly = { skip: process.platform !== 'linux' && 'reads /proc' };

/** A connection that has asked for a job's stream, and reads no more than its first bytes. */
async function stall(job) {
  const { port, pathname } = new URL(job);
  const socket = connect(port, '127.0.0.1');
  socket.write(`GET ${pathname}/stream HTTP/1.1\r\nHost: localhost\r\n\r\n`);
  await once(socket, 'readable');
  assert.equal(String(socket.read(12)), 'HTTP/1.1 200');
  return socket;
}

const upstream = await startUpstream();
after(upstream.close);

for (const kind of ['native', 'js']) {
  describe(`the ${kind} relay`, () => {
    const limited = async (t, limits, options) => {
      const relay = await startRelay(kind, { upstream, limits, ...options });
      t.after(() => relay.stop());
      return relay;
    };

    test('limits running jobs, in all and per owner', async (t) => {
      const relay = await limited(t, { maxRunningJobs: 3, maxJobsPerOwner: 2 }, { auth: true });
      const as = (sub, key) => ({ authorization: `Bearer ${token({ sub })}`, 'idempotency-key': key });
      const first = await start(relay, byHand, as('ann', '1'));
      await start(relay, byHand, as('ann', '2'));
      const refused = await assertRefused(
        post(relay, byHand, as('ann', '3')),
        429,
        'rate_limited',
        /You are/,
      );
      assert.equal(refused.headers.get('retry-after'), '1');
      await start(relay, byHand, as('bob', '1'));
      await assertRefused(post(relay, byHand, as('cat', '1')), 429, 'rate_limited', /The relay is/);
      assert.equal(await start(relay, byHand, as('ann', '1')), first, 'a repeat needs no room');
      await cancel(first, as('ann', ''));
      await start(relay, byHand, as('ann', '3'));
    });

    test('limits readers, output tokens and the size of a log', async (t) => {
      const relay = await limited(t, { maxReadersPerJob: 2, maxOutputTokens: 50, maxLogBytes: 1000 });
      for (const [asked, sent] of [
        [undefined, 50],
        [10, 10],
        [99, 50],
      ]) {
        const { call } = await startWithCall(relay, upstream, { ...byHand, maxOutputTokens: asked });
        assert.equal(call.body.max_tokens ?? call.body.max_completion_tokens, sent);
      }
      const { call, job } = await startWithCall(relay, upstream, byHand);
      const [leaving, staying] = [await stall(job), await follow(job)];
      await assertRefused(fetch(`${job}/stream`), 429, 'rate_limited', /2 readers/);
      leaving.destroy();
      await until(async () => (await fetch(`${job}/stream`)).ok);

      for (const text of ['fits', 'x'.repeat(1000)]) call.send(text);
      assert.deepEqual(gist(await staying.toEnd()), ['fits', 'too_large']);
      await call.closed;
    });

    test('pings a quiet stream, ends a silent job, and then forgets it', async (t) => {
      const relay = await limited(t, { pingMs: 50, upstreamSilenceMs: 1500, retentionMs: 100 });
      const headers = { 'idempotency-key': 'k'.repeat(22) };
      const { call, job, body } = await startWithCall(relay, upstream, byHand, headers);
      const stream = await follow(job);
      const [event] = await stream.toEnd();
      assert.deepEqual([event.code, /silent/.test(event.message)], ['timeout', true]);
      assert.ok(stream.body.startsWith(': stream-open\n\n: ping\n\n'));
      await call.closed;
      await until(async () => (await cancel(job)).status === 404);
      assert.notEqual(await start(relay, body, headers), job);
    });

    test('ends a job that keeps talking past the time limit', async (t) => {
      const relay = await limited(t, { maxJobMs: 2000, upstreamSilenceMs: 1800 });
      const { call, job } = await startWithCall(relay, upstream, scripted({ count: 1e6, gapMs: 20 }));
      assert.match((await replay(job)).at(-1).message, /time limit/);
      await call.closed;
    });

    test('readers that never read hold up no one, and hold no copy of the log', linuxOnly, async (t) => {
      const relay = await limited(t, {});
      const { call, job } = await startWithCall(relay, upstream, byHand);
      const stalled = await Promise.all(Array.from({ length: 30 }, () => stall(job)));
      const before = megabytes(relay);
      const expected = answer(800, 20_000);
      for (const { text } of expected.slice(0, -1)) call.send(text);
      call.finish();
      assert.deepEqual(await replay(job), expected);
      // A copy for each would take 30 times 16 MB.
      assert.ok(megabytes(relay) - before < 200, `grew by ${megabytes(relay) - before} MB`);
      for (const socket of stalled) socket.destroy();
    });

    test('10,000 dropped connections leave nothing behind', linuxOnly, async (t) => {
      const relay = await limited(t, { maxReadersPerJob: 1000 });
      const { call, job } = await startWithCall(relay, upstream, byHand);
      const stream = await follow(job);
      const drop = async (count) => {
        const lanes = Array.from({ length: 20 }, async () => {
          for (let left = count / 20; left > 0; left--) (await stall(job)).resetAndDestroy();
        });
        await Promise.all(lanes);
        return megabytes(relay);
      };
      const warm = await drop(2000);
      const grown = (await drop(8000)) - warm;
      assert.ok(grown < (kind === 'js' ? 100 : 20), `grew by ${grown} MB`);
      call.finish();
      assert.deepEqual(await stream.toEnd(), answer(0));
    });
  });
}
