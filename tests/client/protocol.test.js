// The client against servers that say what no sound relay would.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { freePort, until } from '../../scripts/processes.ts';
import { collect, serve } from '../support/loopback.js';

const REQUEST = { provider: 'p', model: 'm', messages: [{ role: 'user', text: 'hello' }] };
const [A, B] = ['a', 'b'].map((text) => ({ kind: 'text', text }));
const USAGE = { kind: 'usage', usage: { promptTokens: 1, outputTokens: 1 } };
const SSE = { 'content-type': 'text/event-stream' };

const frame = (id, event) => `id: ${id}\ndata: ${JSON.stringify(event)}\n\n`;
const codes = async (events) => (await collect(events)).map((event) => event.code ?? event.kind);

/** A client of a server that gives `answers` in turn: a stream's text, or a function of the response. */
async function scripted(t, answers, options) {
  const server = await serve(t, (response, _, n) => {
    const answer = answers[Math.min(n, answers.length - 1)];
    return typeof answer === 'string' ? response.writeHead(200, SSE).end(answer) : answer(response);
  });
  const client = createResumableClient({ startUrl: `${server.url}/job`, reconnectDelayMs: 1, ...options });
  return {
    ...server,
    client,
    offsets: () => server.requests.map(({ url }) => Number(url.split('from=')[1])),
  };
}

test('frames that do not parse, unknown kinds and odd framing never move the offset wrongly', async (t) => {
  const odd = `\ufeffid:0\r\ndata:${JSON.stringify(A)}\r\n\r\nid: 1\rdata: {oops\r\r${frame(2, { kind: 'new' })}data: null\n\n`;
  const { client, offsets } = await scripted(t, [odd, frame(4, B) + frame(5, USAGE)]);
  assert.deepEqual(
    [await collect(client.resume('j')), offsets()],
    [
      [A, B, USAGE],
      [0, 4],
    ],
  );
});

test('repeats are dropped, a gap is asked for again, and nothing follows the ending', async (t) => {
  const whole = [A, B, USAGE, A].map((event, id) => frame(id, event)).join('');
  const { client, offsets } = await scripted(t, [frame(0, A) + frame(2, USAGE), whole]);
  assert.deepEqual(
    [await collect(client.resume('j')), offsets()],
    [
      [A, B, USAGE],
      [0, 1],
    ],
  );
});

test('a job that is over without its ending, and a page in place of a stream, are errors', async (t) => {
  const page = (response) => response.end('<!doctype html>');
  const { client } = await scripted(t, [`${frame(0, A)}data: [DONE]\n\n`, page]);
  assert.deepEqual(await codes(client.resume('j')), ['text', 'incomplete']);
  assert.deepEqual(await codes(client.resume('j')), ['bad_response']);
  assert.deepEqual(await codes(client.stream(REQUEST)), ['bad_response']);
});

test('a job is over when its log ends or it is gone, and not when it is out of reach', async (t) => {
  const refusal =
    (status, code, error = 'No.') =>
    (response) =>
      response.writeHead(status).end(JSON.stringify({ code, error }));
  const cases = [
    [frame(0, USAGE), 'usage', true],
    [frame(0, { kind: 'error', code: 'unreachable', message: 'The provider is down.' }), 'unreachable', true],
    [
      refusal(404, 'not_found', 'This job does not exist or has expired. Start a new one.'),
      'not_found',
      true,
    ],
    [refusal(404, 'not_found', 'Not found'), 'not_found', false],
    [(response) => response.socket.destroy(), 'unreachable', false],
    [refusal(401, 'unauthorized'), 'unauthorized', false],
    [(response) => response.end('<h1>Log in</h1>'), 'bad_response', false],
    [refusal(416, 'log_lost'), 'log_lost', false],
    [refusal(400, 'bad_request'), 'bad_request', false],
    [refusal(404, 'bad_request'), 'bad_request', false],
    [refusal(404, 'NO_ROUTE'), 'bad_response', false],
    ...[404, 405, 416, 421].map((status) => [
      (response) => response.writeHead(status).end(),
      'bad_response',
      false,
    ]),
    [(response) => response.writeHead(400).end(), 'bad_request', false],
    ['data: [DONE]\n\n', 'unreachable', false],
    [refusal(500, 'internal'), 'internal', false],
    [refusal(429, 'rate_limited'), 'rate_limited', false],
    [refusal(502, 'store_failed'), 'store_failed', false],
    [refusal(503, 'shutting_down'), 'shutting_down', false],
  ];
  for (const [answer, ending, over] of cases) {
    const job = (await scripted(t, [answer], { maxAttempts: 1 })).client.resume('j');
    const seen = [];
    for await (const event of job) seen.push([event.code ?? event.kind, job.over]);
    assert.deepEqual(seen, [[ending, over]]);
  }
});

test("a proxy's nonsense in mid-answer is waited out, and costs no event", async (t) => {
  const bare = (status, body) => (response) => response.writeHead(status).end(body);
  const nonsense = [
    ...[400, 404, 405, 410, 416, 421, 204].map((status) => bare(status)),
    bare(404, '404 page not found'),
    bare(404, '{"error":"Not Found"}'),
    bare(200, '<h1>Welcome to our hotel</h1>'),
    'data: {"other":"service"}\n\ndata: [DONE]\n\n',
  ];
  const { client } = await scripted(t, [frame(0, A), ...nonsense, frame(1, B) + frame(2, USAGE)], {
    reconnectDelayMs: 0,
  });
  assert.deepEqual(await collect(client.resume('j')), [A, B, USAGE]);
});

test('nonsense in place of a retried start does not abandon its job', async (t) => {
  const answers = [
    (response) => response.socket.destroy(),
    (response) => response.writeHead(404).end(),
    (response) => response.writeHead(201).end('{"jobId":"j"}'),
    frame(0, USAGE),
  ];
  assert.deepEqual(await collect((await scripted(t, answers)).client.stream(REQUEST)), [USAGE]);
});

test("the app's own refusal of a start ends it at once, with its message and status", async (t) => {
  const message = 'Your plan is used up.';
  for (const [status, body, code, headers] of [
    [402, { error: message }, 'rate_limited'],
    [402, { error: { message, type: 'billing' } }, 'rate_limited'],
    [402, message, 'rate_limited', { 'content-type': 'text/html' }],
    [403, { statusCode: 403, error: 'Forbidden', message }, 'unauthorized'],
    [422, { message, code: 'own_code' }, 'bad_request'],
    [429, { error: message, code: 'rate_limited', retryable: false }, 'rate_limited'],
    [429, { message }, 'rate_limited', { 'x-should-retry': 'false' }],
    [503, { message, retryable: false }, 'unreachable'],
  ]) {
    const sent = typeof body === 'string' ? body : JSON.stringify(body);
    const { client, requests } = await scripted(t, [
      (response) => response.writeHead(status, headers).end(sent),
    ]);
    const [job, failure] = [client.stream(REQUEST), { message, code, status, retryable: false }];
    assert.deepEqual([await collect(job), requests.length], [[{ kind: 'error', ...failure }], 1]);
    await assert.rejects(job.jobId, failure);
  }
});

test('pings keep a quiet connection, and a slow reader does not lose it', async (t) => {
  async function quiet(response) {
    response.writeHead(200, SSE).write(frame(0, A));
    for (let pings = 0; pings < 40; pings++) await sleep(50).then(() => response.write(': ping\n\n'));
    response.end(frame(1, USAGE));
  }
  const { client, requests } = await scripted(t, [quiet], { idleTimeoutMs: 1500 });
  for await (const event of client.resume('j')) if (event.kind === 'text') await sleep(1700);
  assert.equal(requests.length, 1);
});

test('a ping resets the count of attempts, and a bare opening does not', async (t) => {
  const attempts = [];
  const options = { maxAttempts: 2, onReconnect: ({ attempt }) => attempts.push(attempt) };
  const open = ': stream-open\n\n';
  const { client } = await scripted(t, [open, open, `${open}: ping\n\n`, open], options);
  assert.deepEqual([await codes(client.resume('j')), attempts], [['unreachable'], [1, 2, 1, 2]]);
});

test('`Retry-After` is honoured, and one past the budget ends the start at once', async (t) => {
  const limited = (wait) => (response) => response.writeHead(429, { 'retry-after': wait }).end();
  const tomorrow = new Date(Date.now() + 86_400_000).toUTCString();
  const { client, requests } = await scripted(t, [limited('1'), limited(tomorrow)]);
  const began = performance.now();
  assert.deepEqual([await codes(client.stream(REQUEST)), requests.length], [['rate_limited'], 2]);
  assert.ok(performance.now() - began >= 990);
});

test('an abort ends a refused start, but not one that may have made a job', async (t) => {
  for (const [statuses, outcome] of [
    [[429], 'aborted'],
    [[502], 'j'],
    [[502, 429], 'j'],
  ]) {
    const controller = new AbortController();
    const failing = (status) => (response) => {
      controller.abort();
      response.writeHead(status).end();
    };
    const { client } = await scripted(t, [
      ...statuses.map(failing),
      (response) => response.end('{"jobId":"j"}'),
    ]);
    const { jobId } = client.stream({ ...REQUEST, signal: controller.signal });
    assert.equal(await jobId.catch((error) => error.code), outcome);
  }
});

test('an abort of a ModelClient ends its refused start too', async (t) => {
  const controller = new AbortController();
  const { client, requests } = await scripted(t, [
    (response) => {
      controller.abort();
      response.writeHead(429).end();
    },
  ]);
  let job;
  const watched = { ...client, stream: (request) => (job = client.stream(request)) };
  assert.deepEqual(await codes(createRelayModelClient(watched, REQUEST).chat(REQUEST, controller.signal)), [
    'aborted',
  ]);
  await assert.rejects(job.jobId, { code: 'aborted' });
  assert.equal(requests.length, 1);
});

test('a cancel has the content type that origin checks ask for', async (t) => {
  const { client, requests } = await scripted(t, [(response) => response.writeHead(204).end()]);
  await client.cancel('j');
  assert.equal(requests[0].headers['content-type'], 'application/json');
});

test('a start that hangs or is refused ends within its budget', async (t) => {
  const { client, requests } = await scripted(t, [() => {}], { startTimeoutMs: 300 });
  assert.deepEqual(await codes(client.stream(REQUEST)), ['unreachable']);
  await until(() => requests.every((request) => request.closed));
  const startUrl = `http://127.0.0.1:${await freePort()}`;
  await assert.rejects(createResumableClient({ startUrl, startTimeoutMs: 300 }).cancel('j'), {
    code: 'unreachable',
  });
});

test('an abort or a break detaches with no event, and cleans up', async (t) => {
  const told = [];
  const installLifecycle = () => () => told.push('cleanup');
  const options = { installLifecycle, onConsumerAbort: () => told.push('detached') };
  const open = (response) => response.writeHead(200, SSE).write(frame(0, A) + frame(1, B));
  const { client, requests } = await scripted(t, [open], options);
  for (const leave of [(controller) => controller.abort(), (_, job) => job.return()]) {
    const controller = new AbortController();
    const job = client.resume('j', { signal: controller.signal });
    await job.next();
    leave(controller, job);
    await until(() => requests.at(-1).closed);
    assert.deepEqual([await collect(job), told.splice(0)], [[], ['cleanup', 'detached']]);
    assert.deepEqual(getEventListeners(controller.signal, 'abort'), []);
  }
  const never = client.stream({ ...REQUEST, signal: AbortSignal.abort() });
  await assert.rejects(never.jobId, { code: 'aborted' });
  assert.deepEqual([await collect(never), requests.length], [[], 2]);
});

test('`fetchImpl` gets each request, and callbacks that throw end nothing', async () => {
  const [calls, fail] = [[], () => assert.fail('thrown by the app')];
  const answers = [
    Response.json({ jobId: 'a/b' }),
    undefined,
    new Response(frame(0, USAGE), { headers: SSE }),
    new Response(null, { status: 204 }),
  ];
  const client = createResumableClient({
    startUrl: '/job/?v=1',
    headers: { 'x-app': 'yes' },
    credentials: 'include',
    reconnectDelayMs: 1,
    onReconnect: fail,
    installLifecycle: fail,
    async fetchImpl(url, { method, headers, credentials }) {
      calls.push([method, url, headers.get('x-app'), credentials].join(' '));
      return answers.shift() ?? fail();
    },
  });
  assert.deepEqual(await collect(client.stream(REQUEST)), [USAGE]);
  await client.cancel('a/b');
  const read = 'GET /job/a%2Fb/stream?from=0&v=1';
  const expected = ['POST /job/?v=1', read, read, 'DELETE /job/a%2Fb?v=1'];
  assert.deepEqual(
    calls,
    expected.map((call) => `${call} yes include`),
  );
});

test('bad arguments are named, and nothing is sent', async (t) => {
  const { client, url, requests } = await scripted(t, ['']);
  const streamWith = (options) => createResumableClient({ startUrl: url, ...options }).stream(REQUEST);
  for (const [events, named] of [
    [createResumableClient().stream(REQUEST), /startUrl/],
    [streamWith({ startUrl: '/relative-in-node' }), /startUrl/],
    [streamWith({ headers: { a: 'hunter2\nc' } }), /^(?!.*hunter2).*headers/s],
    [client.resume('j', { from: '3' }), /from/],
    [streamWith({ idleTimeoutMs: Number.NaN }), /idleTimeoutMs/],
    [streamWith({ onReconnect: 'log' }), /onReconnect/],
    [client.stream({ ...REQUEST, topK: 1n }), /JSON/],
    [client.stream({ ...REQUEST, idempotencyKey: 42 }), /idempotencyKey/],
    [client.resume('j', { from: -1 }), /from/],
    [client.resume('..'), /jobId/],
    [client.resume(null), /jobId/],
  ]) {
    const [{ code, message }, ...rest] = await collect(events);
    assert.deepEqual(
      [code, named.test(message), rest, events.over],
      ['bad_request', true, [], false],
      message,
    );
  }
  assert.deepEqual(requests, []);
});
