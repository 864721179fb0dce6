// Uploads, connections and readers that stall, and bodies of a costly shape.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../scripts/processes.ts';
import { byHand, scripted, startRelay, startUpstream } from '../support/relay.js';
import { answer, assertRefused, post, replay, start, startWithCall } from './wire.js';

const upstream = await startUpstream();
after(upstream.close);

/** A connection that sends `bytes`. `heard` is what it has been told. */
function open(t, relay, bytes) {
  const socket = connect(new URL(relay.url).port, '127.0.0.1').on('error', () => {});
  t.after(() => socket.destroy());
  socket.heard = '';
  socket.on('data', (text) => (socket.heard += text)).write(bytes);
  return socket;
}

const uploadOf = (declared, sent) =>
  `POST /api/inference/job HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${declared}\r\n\r\n${' '.repeat(sent)}`;

const hungUp = (socket) => until(() => socket.destroyed, 15_000);
const tinyObjects = (count) => Array(count).fill({ a: 1 });
const withArgs = (args) => ({
  ...byHand,
  messages: [
    { role: 'assistant', toolCalls: [{ id: '1', name: 'f', args }] },
    ...scripted({ count: 1 }).messages,
  ],
});

for (const kind of ['native', 'js']) {
  describe(`the ${kind} relay`, () => {
    const limited = async (t, limits) => {
      const relay = await startRelay(kind, { upstream, limits });
      t.after(() => relay.stop());
      return relay;
    };

    test('refuses an upload that stalls or trickles, and takes one that is only slow', async (t) => {
      const relay = await limited(t, { stallTimeoutMs: 1500 });
      const body = JSON.stringify(scripted({ count: 0 }));
      const stalled = open(t, relay, uploadOf(8e6, 7.5e6));
      const [trickling, slow] = [
        open(t, relay, uploadOf(1e6, 0)),
        open(t, relay, uploadOf(6e5 + body.length, 0)),
      ];
      let pieces = 0;
      const dripping = setInterval(() => {
        if (!trickling.heard) trickling.write(' ');
        if (pieces++ <= 30) slow.write(pieces <= 30 ? ' '.repeat(2e4) : body);
      }, 100);
      t.after(() => clearInterval(dripping));
      for (const socket of [stalled, trickling]) await hungUp(socket);
      assert.match(stalled.heard, /^HTTP\/1.1 408.*"timeout"/s);
      assert.match(await until(() => slow.heard), /^HTTP\/1.1 201/);
    });

    test('holds 64 stalled uploads within one budget, and lets them crowd out nobody', async (t) => {
      const relay = await limited(t, {});
      const upload = Buffer.from(uploadOf(8e6, 7.5e6));
      const uploads = Array.from({ length: 64 }, () => open(t, relay, upload));
      const held = () => uploads.filter((socket) => !socket.heard && !socket.destroyed);
      await until(() => held().length * 7.5e6 < 128 * 2 ** 20, 20_000);
      assert.match(
        uploads.map(({ heard }) => heard).join(),
        /HTTP\/1.1 429.*retry-after: 1.*"rate_limited"/is,
      );
      assert.deepEqual(await replay(await start(relay, scripted({ count: 1 }))), answer(1));

      // The first tries are refused, and so end the uploads, long before their deadline.
      const began = performance.now();
      const large = JSON.stringify(withArgs('x'.repeat(8e6)));
      // More than the budget in all, so each must have given its share back.
      for (let sent = 0; sent < 18; ) {
        const response = await post(relay, large).catch(() => ({}));
        if (response.status === 201) await replay(`${relay.url}/${(await response.json()).jobId}`);
        else
          await sleep(500, assert.ok(sent === 0 && performance.now() - began < 20_000, 'no room was made'));
        sent += response.status === 201;
        upstream.calls.length = 0;
      }
    });

    test('refuses a body of very many values, wherever they are', async (t) => {
      const relay = await limited(t, {});
      const [many, before] = [tinyObjects(800_000), upstream.calls.length];
      for (const body of [
        withArgs(many),
        { ...byHand, responseFormat: { jsonSchema: { enum: many } } },
        { ...byHand, messages: Array(250_000).fill({ role: 'user', text: '' }) },
        { ...byHand, messages: [{ role: 'tool', resultJson: JSON.stringify(many) }] },
      ])
        await assertRefused(post(relay, body), 413, 'too_large', /100000 JSON values/);
      assert.equal(upstream.calls.length, before);
      for (const args of [tinyObjects(49_000), '[{,'.repeat(1e6)])
        assert.deepEqual(await replay(await start(relay, withArgs(args))), answer(1));
    });

    test('drops readers that take nothing, so that they lock no job', async (t) => {
      const relay = await limited(t, { stallTimeoutMs: 1500, maxReadersPerJob: 4 });
      const { call, job } = await startWithCall(relay, upstream, byHand);
      const asking = `GET ${new URL(job).pathname}/stream HTTP/1.1\r\nHost: localhost\r\n\r\n`;
      const stalled = [1, 2, 3, 4].map(() => open(t, relay, asking));
      await Promise.all(stalled.map((socket) => once(socket, 'data').then(() => socket.pause())));
      await assertRefused(fetch(`${job}/stream`), 429, 'rate_limited');

      const expected = answer(200, 100_000);
      for (const { text } of expected.slice(0, -1)) call.send(text);
      call.finish();
      const admitted = [];
      await until(async () => {
        const response = await fetch(`${job}/stream?from=201`);
        return (await response.text()) && response.ok && admitted.push(response);
      }, 15_000);
      assert.deepEqual(await replay(job), expected);
      await Promise.any(stalled.map((socket) => hungUp(socket.resume())));
    });
  });
}

test('the binary closes connections that are silent, idle or stuck in their headers', async (t) => {
  const relay = await startRelay('native', { upstream, limits: { stallTimeoutMs: 1000 } });
  t.after(() => relay.stop());
  const { call, job } = await startWithCall(relay, upstream, byHand);
  const quiet = replay(job);
  const head = 'GET /healthz HTTP/1.1\r\nHost: localhost\r\n';
  await Promise.all(['', head, `${head}\r\n`].map((bytes) => hungUp(open(t, relay, bytes))));
  call.finish();
  assert.deepEqual(await quiet, answer(0));
});
