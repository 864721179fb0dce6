// The wire protocol. The binary and `createRelay` must answer alike.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { after, before, describe, test } from 'node:test';
import { byHand, SERVER_KEY, scripted, startRelay, startUpstream, token } from '../support/relay.js';
import { testResuming } from './resuming.js';
import * as wire from './wire.js';

const { answer, assertRefused, cancel, follow, gist, post, replay, start, startWithCall } = wire;

/** A request that `fetch` would not send. `write` sends its body. */
async function rawRequest(url, options, write = (outgoing) => outgoing.end()) {
  const outgoing = request(url, { agent: false, ...options }).on('error', () => {});
  write(outgoing);
  const [incoming] = await once(outgoing, 'response');
  const response = Response.json(await json(incoming), { status: incoming.statusCode });
  outgoing.destroy();
  return response;
}

for (const kind of ['native', 'js']) {
  describe(`the ${kind} relay`, () => {
    const site = {};
    let upstream;
    let relay;
    before(async () => {
      upstream = await startUpstream();
      relay = await startRelay(kind, { upstream });
      Object.assign(site, { relay, upstream });
    });
    after(() => Promise.all([relay.stop(), upstream.close()]));

    testResuming(site);

    test('sends exactly the documented headers and bytes', async () => {
      const { call, job } = await startWithCall(relay, upstream, byHand);
      assert.match(job, /\/[0-9a-f]{32}$/);
      const stream = await follow(job);
      const headers = ['content-type', 'cache-control', 'x-accel-buffering'].map((name) =>
        stream.headers.get(name),
      );
      assert.deepEqual(headers, ['text/event-stream', 'no-cache, no-transform', 'no']);
      await stream.read(() => stream.body);
      call.send('a\n\ndata: [DONE]\r\n');
      call.finish();
      await stream.toEnd();
      assert.equal(
        stream.body,
        ': stream-open\n\nid: 0\ndata: {"kind":"text","text":"a\\n\\ndata: [DONE]\\r\\n"}\n\n' +
          'id: 1\ndata: {"kind":"usage","usage":{"promptTokens":5,"outputTokens":1},"finishReason":"stop"}\n\n' +
          'data: [DONE]\n\n',
      );
    });

    test('a start response states its length, so that a proxy can tell a cut one', async () => {
      const response = await post(relay, scripted({ count: 0 }));
      assert.equal(response.headers.get('content-length'), String((await response.text()).length));
    });

    test('reads from an offset, and Last-Event-ID wins over it', async () => {
      const job = await start(relay, scripted({ count: 3 }));
      await replay(job);
      const after = (id) => fetch(`${job}/stream?from=0`, { headers: { 'last-event-id': id } });
      assert.deepEqual(wire.parse(await (await after('1')).text(), 2), answer(3).slice(2));
      assert.equal((await after('3')).status, 204);
      assert.deepEqual(await replay(job, { from: 4 }), []);
      await assertRefused(after('4'), 416, 'log_lost');
      await assertRefused(after('x'), 400, 'bad_request', /Last-Event-ID/);
      for (const from of ['5', '9'.repeat(30)])
        await assertRefused(fetch(`${job}/stream?from=${from}`), 416, 'log_lost');
      for (const from of ['-1', '1.5', '1e3', '+1', 'NaN', '']) {
        await assertRefused(fetch(`${job}/stream?from=${from}`), 400, 'bad_request', /`from`/);
      }
    });

    test('an offset beyond a running job is a 416', async () => {
      const job = await start(relay, byHand);
      await assertRefused(fetch(`${job}/stream?from=1`), 416, 'log_lost');
      await cancel(job);
    });

    test('refuses ids and routes that do not exist', async () => {
      for (const id of ['0'.repeat(32), '..%2Fx', 'constructor', '%00', 'f'.repeat(5000)]) {
        await assertRefused(fetch(`${relay.url}/${id}/stream`), 404, 'not_found');
        await assertRefused(cancel(`${relay.url}/${id}`), 404, 'not_found');
      }
      await assertRefused(fetch(`${relay.url}//stream`), 400, 'bad_request', /id is missing/);
      await assertRefused(fetch(`${relay.url}s`), 404, 'bad_request', /POST \/api\/inference\/job/);
      const response = await assertRefused(fetch(relay.url), 405, 'bad_request');
      assert.equal(response.headers.get('allow'), 'POST');
    });

    test('names the field that is wrong', async () => {
      const deep = `${'{"a":'.repeat(10_000)}1${'}'.repeat(10_000)}`;
      const cases = [
        ['', /JSON body/],
        ['{"provider":', /`provider`/],
        ['null', /JSON object/],
        [`${JSON.stringify(byHand)} x`, /trailing/],
        [`${JSON.stringify(byHand).slice(0, -1)},"responseFormat":{"jsonSchema":${deep}}}`, /recursion/],
        [{ ...byHand, provider: 'constructor' }, /`provider`.*byok, managed, mock, ollama, picky/],
        [{ ...byHand, provider: '__proto__' }, /`provider`/],
        [{ ...byHand, model: undefined }, /`model`/],
        [{ ...byHand, model: 'a\nb' }, /`model`/],
        [{ ...byHand, provider: 'picky', model: 'large' }, /`model`.*small/],
        [{ ...byHand, messages: [] }, /`messages`/],
        [{ ...byHand, messages: [{ role: 'robot' }] }, /`messages\[0\].role`/],
        [{ ...byHand, messages: [{ role: 'user', content: 'Hi' }] }, /`messages\[0\].text`.*`content`/],
        [{ ...byHand, messages: [{ role: 'user', parts: [{ text: 'Hi' }] }] }, /`messages\[0\].parts`/],
        [{ ...byHand, messages: [{ role: 'user', images: ['AA=='] }] }, /`messages\[0\].images`/],
        [{ ...byHand, messages: [{ role: 'user', text: 'This?', images: ['AA=='] }] }, /\.images`/],
        [{ ...byHand, messages: [{ role: 'user', body: 'Hi' }] }, /`messages\[0\].text`/],
        [{ ...byHand, messages: [{ role: 'tool', result: 1 }] }, /`messages\[0\].resultJson`/],
        [{ ...byHand, max_tokens: 5 }, /`max_tokens`.*`maxOutputTokens`/],
        [{ ...byHand, system: 'Be brief.' }, /`system`.*a message/],
        [{ ...byHand, responseFormat: { jsonSchema: { name: 'a', schema: {} } } }, /be a JSON Schema/],
        [{ ...byHand, temperature: 'hot' }, /`temperature`.*expected a number\.$/],
        [{ ...byHand, temperature: -1 }, /`temperature`/],
        [{ ...byHand, topP: 2 }, /`topP`/],
        [{ ...byHand, maxOutputTokens: 0 }, /`maxOutputTokens`/],
        [{ ...byHand, provider: 'byok' }, /`apiKey`.*your own key/],
        [{ ...byHand, provider: 'byok', apiKey: ' ' }, /`apiKey`.*your own key/],
        [{ ...byHand, provider: 'byok', apiKey: 'a\r\nHost: b' }, /`apiKey`.*one line/],
        [{ ...byHand, provider: 'managed', apiKey: 'mine' }, /`apiKey`.*send none/],
      ];
      for (const [body, message] of cases)
        await assertRefused(post(relay, body), 400, 'bad_request', message);
      await assertRefused(
        post(relay, byHand, { 'idempotency-key': 'k'.repeat(21) }),
        400,
        'bad_request',
        /Idempotency-Key/,
      );
    });

    test('a BOM, spacing and the order of fields change nothing', async () => {
      const [body, headers] = [scripted({ count: 1 }), { 'idempotency-key': randomUUID() }];
      const reversed = Object.fromEntries(Object.entries(body).reverse());
      const saved = `\ufeff${JSON.stringify(reversed, null, 2).replaceAll('\n', '\r\n')}\r\n`;
      const sameJob = await start(relay, saved, {
        ...headers,
        'content-type': 'Application/JSON; charset=utf-8',
      });
      assert.equal(await start(relay, body, headers), sameJob);
    });

    test('a key cancels its job, and a start that comes after the cancel calls no one', async () => {
      const [early, late] = [{ 'idempotency-key': randomUUID() }, { 'idempotency-key': randomUUID() }];
      const { call, job } = await startWithCall(relay, upstream, byHand, early);
      const calls = upstream.calls.length;
      for (const key of [early, late, late])
        assert.equal((await cancel(`${relay.url}/by-key`, key)).status, 204);
      await call.closed;
      for (const ended of [job, await start(relay, byHand, late)])
        assert.deepEqual(gist(await replay(ended)), ['cancelled']);
      assert.equal(upstream.calls.length, calls);
      await assertRefused(cancel(`${relay.url}/by-key`), 400, 'bad_request', /Idempotency-Key/);
    });

    test('a model name stays text, and the body cannot choose the upstream', async () => {
      const body = { ...scripted({ count: 0 }), model: 'a/../b?c#d', baseUrl: `${upstream.origin}/other` };
      const { call } = await startWithCall(relay, upstream, body);
      assert.deepEqual([call.response.req.url, call.body.model], ['/v1/chat/completions', 'a/../b?c#d']);
    });

    test('refuses a huge body before it has arrived', async () => {
      const headers = { 'content-type': 'application/json' };
      const declared = { method: 'POST', headers: { ...headers, 'content-length': 100e6 } };
      await assertRefused(
        rawRequest(relay.url, declared, (body) => body.write('{')),
        413,
        'too_large',
      );
      const oneOver = (body) => body.write(Buffer.alloc(8 * 2 ** 20 + 1, ' '));
      await assertRefused(rawRequest(relay.url, { method: 'POST', headers }, oneOver), 413, 'too_large');
    });

    test('refuses what a foreign page can send: a form post, or a rebound Host', async () => {
      const body = JSON.stringify({ ...byHand, provider: 'managed' });
      for (const type of [
        'text/plain',
        'application/x-www-form-urlencoded',
        'text/plain; x=application/json',
      ]) {
        await assertRefused(post(relay, body, { 'content-type': type }), 415, 'bad_request');
      }
      for (const host of ['rebound.example', 'localhost.rebound.example:80']) {
        const options = { method: 'POST', headers: { host, 'content-type': 'application/json' } };
        await assertRefused(
          rawRequest(relay.url, options, (to) => to.end(body)),
          403,
          'forbidden',
        );
      }
      const headers = { origin: 'https://foreign.example', 'access-control-request-method': 'POST' };
      const preflight = await fetch(relay.url, { method: 'OPTIONS', headers });
      assert.equal(preflight.headers.get('access-control-allow-origin'), null);
    });

    test('calls only the Ollama addresses that the operator allowed', async (t) => {
      const other = await startUpstream();
      t.after(other.close);
      const { port } = new URL(other.origin);
      for (const apiKey of [other.origin, `${upstream.origin}@127.0.0.1:${port}`, `127.0.0.1:${port}`]) {
        await assertRefused(
          post(relay, { ...byHand, provider: 'ollama', apiKey }),
          400,
          'bad_request',
          /URL/,
        );
      }
      const allowed = { ...byHand, provider: 'ollama', apiKey: `${upstream.origin}/` };
      const { call, job } = await startWithCall(relay, upstream, allowed);
      assert.deepEqual([call.response.req.url, other.calls], ['/api/chat', []]);
      await cancel(job);
    });

    test('a key and a prompt reach the upstream, and no event, log line or file', async () => {
      const secrets = [SERVER_KEY, 'sk-caller-0123456789', 'a private prompt', 'an idempotency key to hide'];
      const targets = [
        { provider: 'managed', apiKey: '' },
        { provider: 'byok', apiKey: secrets[1] },
      ];
      for (const [index, target] of targets.entries()) {
        const body = { ...scripted({ tag: secrets[2] + index }), ...target };
        const { call, job } = await startWithCall(relay, upstream, body, {
          'idempotency-key': secrets[3] + index,
        });
        assert.equal(call.key, secrets[index]);
        call.response.writeHead(401).end(JSON.stringify({ error: { message: `Bad key ${call.key}` } }));
        const [event] = await replay(job);
        assert.match(event.message, /Bad key \[redacted\]/);
      }
      const files = readdirSync(relay.folder).map((name) => readFileSync(join(relay.folder, name), 'latin1'));
      assert.match(relay.output, /Job ended/);
      for (const secret of secrets) assert.ok(![relay.output, ...files].join().includes(secret), secret);
    });

    test('an upstream that stops short ends the log with one error', async () => {
      const { call, job } = await startWithCall(relay, upstream, byHand);
      call.send('half');
      call.response.end();
      assert.deepEqual(gist(await replay(job)), ['half', 'incomplete']);
    });

    describe('with callers told apart', () => {
      const as = (sub, claims) => ({ authorization: `Bearer ${token({ sub, ...claims })}` });
      let guarded;
      before(async () => (guarded = await startRelay(kind, { upstream, auth: true })));
      after(() => guarded.stop());

      test('only the owner reads or cancels a job, running or finished', async () => {
        await assertRefused(post(guarded, byHand), 401, 'unauthorized');
        const { call, job } = await startWithCall(guarded, upstream, byHand, as('ann'));
        const othersAreRefused = async () => {
          await assertRefused(fetch(`${job}/stream`), 401, 'unauthorized');
          await assertRefused(
            fetch(`${job}/stream`, { headers: as('ann', { exp: 1 }) }),
            401,
            'unauthorized',
          );
          await assertRefused(fetch(`${job}/stream?from=9`, { headers: as('bob') }), 404, 'not_found');
          await assertRefused(cancel(job, as('bob')), 404, 'not_found');
        };
        await othersAreRefused();
        call.finish();
        assert.deepEqual(await replay(job, { headers: as('ann') }), answer(0));
        await othersAreRefused();
      });

      test('an idempotency key belongs to its caller', async () => {
        const startAs = (sub) =>
          start(guarded, scripted({ count: 0 }), { ...as(sub), 'idempotency-key': '1' });
        const [first, again, other] = [await startAs('ann'), await startAs('ann'), await startAs('bob')];
        assert.equal(again, first);
        assert.notEqual(other, first);

        const key = { 'idempotency-key': '2' };
        const { call, job } = await startWithCall(guarded, upstream, byHand, { ...as('ann'), ...key });
        await cancel(`${guarded.url}/by-key`, { ...as('bob'), ...key });
        call.finish();
        assert.deepEqual(await replay(job, { headers: as('ann') }), answer(0));
      });
    });
  });
}
