// What only `createRelay` has: JavaScript providers, hooks and helpers.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from '@upstash/redis';
import { withFallback, withRetry } from 'inbrowser';
import { claudeCliModelClient } from 'inbrowser/providers/claude-cli';
import { ollamaModelClient } from 'inbrowser/providers/ollama';
import * as library from 'inbrowser/relay';
import { collect } from '../support/loopback.js';
import { assertRefused, gist, parse, text, USAGE } from './wire.js';

const { createMemoryJobStore, createRedisJobStore, createRelay } = library;
const BODY = { provider: 'mine', model: 'small', messages: [{ role: 'user', text: 'hi' }] };
const anyRequest = (init) => new Request('http://localhost/', init);

const posting = (body = BODY, url = 'http://localhost/') =>
  new Request(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
  });

function relayOf(chat, options) {
  const providers = { mine: { factory: (given) => ({ chat: chat.bind(given) }), keyless: true } };
  return createRelay({ store: createMemoryJobStore(), providers, logger: {}, ...options });
}

const start = async (relay, body, context) => (await relay.handleStart(posting(body), context)).json();

async function eventsOf(relay, target) {
  const response = await relay.handleStream(anyRequest(), target ?? (await start(relay)));
  return parse(await response.text(), Number(target?.from ?? 0));
}

const yielding = (...events) =>
  async function* () {
    for (const event of events) {
      if (event instanceof Error) throw event;
      yield event;
    }
  };

const hanging = (signals = []) =>
  async function* (_, signal) {
    signals.push(signal);
    yield text('a');
    await new Promise(() => {});
  };

test('whatever a provider does, its log has exactly one terminal event', async () => {
  const cycle = { kind: 'tool_call', id: '1', name: 'f' };
  cycle.args = cycle;
  const cases = [
    [yielding(text('a'), new Error('boom')), ['a', 'upstream_failed']],
    [() => assert.fail('at once'), ['upstream_failed']],
    [() => 42, ['upstream_failed']],
    [yielding(text('a')), ['a', 'incomplete']],
    [yielding(text('a'), USAGE, text('b'), USAGE), ['a', 'usage']],
    [yielding({ kind: 'error', message: 'mine', code: 'own_code' }, USAGE), ['upstream_failed']],
    [yielding({ kind: 'token', text: 'a' }, USAGE), ['bad_response']],
    [yielding(null), ['upstream_failed']],
    [yielding(cycle), ['upstream_failed']],
    [yielding(text('\ud83d'), USAGE), ['\ufffd', 'usage']],
  ];
  for (const [chat, expected] of cases) assert.deepEqual(gist(await eventsOf(relayOf(chat))), expected);

  const signals = [];
  const hung = relayOf(hanging(signals), { limits: { upstreamSilenceMs: 200 } });
  assert.deepEqual(gist(await eventsOf(hung)), ['a', 'timeout']);
  assert.equal(signals[0].aborted, true);
});

test('a provider gets the model, the key and the request, and its events pass unchanged', async () => {
  const call = {
    kind: 'tool_call',
    id: '1',
    name: 'f',
    args: JSON.parse('{"__proto__":[1.5,null]}'),
    signature: 's',
  };
  const events = [{ kind: 'thinking', text: '你好 👩‍👩‍👧' }, call, USAGE];
  const seen = [];
  const relay = relayOf(
    function (request) {
      seen.push(this, request);
      return yielding(...events)();
    },
    { apiKeys: { mine: async ({ req, request }) => `${req.model} ${request.method}` }, allowAnonymous: true },
  );
  assert.deepEqual(await eventsOf(relay, await start(relay, { ...BODY, topK: 3, baseUrl: 'x' })), events);
  assert.deepEqual(seen, [
    { apiKey: 'small POST', model: 'small' },
    { messages: BODY.messages, topK: 3 },
  ]);
});

test('a key in what a resolver or a provider throws goes no further', async () => {
  const [key, lines] = ['sk-0123456789', []];
  const record = (...line) => lines.push(JSON.stringify(line));
  const options = { allowAnonymous: true, logger: { info: record, warn: record, error: record } };
  const thrower = relayOf(yielding(new Error(`Bad ${key}`)), { ...options, apiKeys: { mine: key } });
  assert.doesNotMatch((await eventsOf(thrower))[0].message, /Bad/);
  assert.match(lines.join(), /Bad \[redacted\]/);

  for (const mine of [() => assert.fail(`Expired: ${key}`), () => undefined]) {
    const relay = relayOf(() => assert.fail('called'), { ...options, apiKeys: { mine } });
    await assertRefused(relay.handleStart(posting()), 500, 'internal', /^The relay could not get its key/);
  }
  assert.match(lines.at(-1), /key resolver.*mine/);
  assert.doesNotMatch(lines.join(), /sk-0123/);
});

test("the server's context reaches authorize and the key resolver, on every route", async () => {
  async function* chat() {
    yield* [text(this.apiKey), USAGE];
  }
  const relay = relayOf(chat, {
    authorize: (_, context) => context?.user,
    apiKeys: { mine: ({ context }) => `key of ${context.user}` },
  });
  const [ada, bob] = [{ user: 'ada' }, { user: 'bob' }];
  await assertRefused(relay.handleStart(posting()), 401, 'unauthorized');
  const { jobId } = await start(relay, BODY, { context: ada });
  assert.deepEqual(gist(await eventsOf(relay, { jobId, context: ada })), ['key of ada', 'usage']);
  await assertRefused(relay.handleCancel(anyRequest(), { jobId, context: bob }), 404, 'not_found');
  const stream = new Request(`http://localhost/api/inference/job/${jobId}/stream`);
  await assertRefused(relay.fetch(stream, { context: bob }), 404, 'not_found');
});

test('an authorize that names no caller lets nobody in', async () => {
  const refusal = (authorize) => relayOf(yielding(USAGE), { authorize, logger: {} }).handleStart(posting());
  for (const caller of [null, undefined, false, ''])
    await assertRefused(
      refusal(() => caller),
      401,
      'unauthorized',
    );
  for (const broken of [() => true, () => ({ id: 1 }), () => assert.fail()])
    await assertRefused(refusal(broken), 500, 'internal');
});

test("it refuses to spend the operator's money on strangers, and names both fixes", () => {
  const store = createMemoryJobStore();
  const paid = [
    { providers: { mine: () => {} }, apiKeys: { mine: 'k' } },
    { providers: { claude: claudeCliModelClient } },
  ];
  for (const options of paid) {
    assert.throws(() => createRelay({ store, ...options }), /`authorize`.*`allowAnonymous: true`/);
    assert.throws(() => createRelay({ store, ...options, allowAnonymous: 'false' }), /`authorize`/);
    createRelay({ store, ...options, allowAnonymous: true });
    createRelay({ store, ...options, authorize: () => null });
  }
});

test('wrong options are named at once, and their values are not repeated', () => {
  const make = (options) => relayOf(yielding(), { allowAnonymous: true, ...options });
  assert.throws(() => make({ store: undefined }), /`store`/);
  assert.throws(() => make({ providers: {} }), /`providers`/);
  assert.throws(() => make({ providers: { mine: { chat() {} } } }), /`providers.mine`/);
  assert.throws(() => make({ limit: {} }), /`limit`.*no such option/);
  const lax = { mine: { factory() {}, allowedModels: ['small'] } };
  assert.throws(() => make({ providers: lax }), /`providers.mine.allowedModels`/);
  assert.throws(() => make({ apiKeys: { mine: undefined } }), /`apiKeys.mine`.*environment/);
  assert.throws(() => make({ apiKeys: { typo: 'k' } }), /`apiKeys.typo`/);
  assert.throws(() => createRedisJobStore('redis://localhost'), /node-redis or ioredis/);
  assert.throws(() => createMemoryJobStore({ maxBytes: -1 }), /`maxBytes`/);
  const named =
    (name) =>
    ({ message }) =>
      message.includes(`\`${name}\``) && !message.includes('hunter2');
  const wrong = { pingMs: 0, maxLogBytes: -1, maxJobs: 1, leaseMs: 'hunter2', maxOutputTokens: Number.NaN };
  for (const [name, value] of Object.entries(wrong))
    assert.throws(() => make({ limits: { [name]: value } }), named(`limits.${name}`));
  for (const name of ['basePath', 'allowedHosts', 'authorize', 'limits', 'logger'])
    assert.throws(() => make({ [name]: 'hunter2' }), named(name));
  assert.throws(() => make({ allowedHosts: ['https://hunter2.example'] }), named('allowedHosts'));
  assert.throws(
    () => make({ providers: { mine: { factory() {}, models: 'hunter2' } } }),
    named('providers.mine.models'),
  );
});

test('every option that passes at the start also passes in the core', async () => {
  const counts = ['maxBodyBytes', 'maxBodyValues', 'bodyMemoryBytes', 'maxRunningJobs', 'maxOutputTokens'];
  const times = ['maxJobMs', 'upstreamSilenceMs', 'retentionMs', 'leaseMs', 'pingMs', 'stallTimeoutMs'];
  const limits = Object.fromEntries([
    ...counts.map((name) => [name, 2 ** 32 - 1]),
    ...times.map((name) => [name, 100 * 365 * 86_400_000]),
  ]);
  for (const options of [
    { limits, basePath: '', allowedHosts: ['*.example.com', '[::1]:80'] },
    { limits: { pingMs: null, leaseMs: undefined }, allowedHosts: null },
  ])
    assert.deepEqual(await eventsOf(relayOf(yielding(USAGE), options)), [USAGE]);
});

test("Upstash's HTTP client is refused by name", () => {
  const client = new Redis({ url: 'https://127.0.0.1:1', token: 'none' });
  assert.throws(() => createRedisJobStore(client), /@upstash\/redis.*rediss:/);
});

test('what a provider throws goes to the log, less keys, and an error event to the reader', async () => {
  const secret = () => new Error('postgres://app:secret@db, sk-mine-0123 and sk-other-0123');
  const written = { kind: 'error', code: 'refused', message: 'Not today.', retryable: false };
  const [thrower, absent] = [
    { chat: yielding(secret()) },
    { chat: yielding({ ...written, code: 'not_ready' }) },
  ];
  const factories = [
    () => assert.fail(secret()),
    () => ({ chat: () => assert.fail(secret()) }),
    () => ({ chat: yielding(text('a'), secret()) }),
    () => ({ chat: yielding({ kind: secret().message }) }),
    () => withRetry(thrower),
    () => ({
      async *chat() {
        for await (const event of withRetry(thrower).chat()) yield { ...event };
      },
    }),
    () => withFallback(absent, thrower),
    () => withRetry(withFallback(absent, withRetry(thrower))),
  ];
  const serve = (mine, logged) =>
    createRelay({
      store: createMemoryJobStore(),
      providers: { mine, other: mine },
      apiKeys: { mine: () => 'sk-mine-0123', other: 'sk-other-0123' },
      allowAnonymous: true,
      logger: { error: (_, fields) => logged.push(fields) },
    });
  for (const factory of factories) {
    const logged = [];
    const relay = serve(factory, logged);
    const { jobId } = await start(relay);
    const { message } = (await eventsOf(relay, { jobId })).at(-1);
    assert.equal(message, "The provider failed. The relay's log has the cause.", String(factory));
    assert.deepEqual(
      logged.map((fields) => fields.jobId),
      [jobId],
    );
    assert.match(logged[0].detail, /postgres:\/\/app:secret@db, \[redacted\] and \[redacted\]/);
  }
  for (const wrap of [(client) => client, withRetry])
    assert.deepEqual(await eventsOf(serve(() => wrap({ chat: yielding(written) }))), [written]);
});

test("with no authorize, only loopback and the allowed hosts get a provider that needs no caller's key", async () => {
  const factory = () => ({ chat: yielding(USAGE) });
  const providers = {
    paid: factory,
    free: { factory, keyless: true },
    byUrl: { factory, allowedUrls: ['http://127.0.0.1:1'] },
    byok: factory,
    wrapped: () => ({ ...factory(), subscription: true }),
  };
  const keys = { byUrl: 'http://127.0.0.1:1', byok: 'own', wrapped: 'any' };
  const serve = (options) =>
    createRelay({
      store: createMemoryJobStore(),
      providers,
      apiKeys: { paid: 'k' },
      allowAnonymous: true,
      ...options,
    });
  const ask = (relay, provider, host) =>
    relay.handleStart(posting({ ...BODY, provider, apiKey: keys[provider] }, `http://${host}/`));

  const [open, listing] = [serve(), serve({ allowedHosts: ['app.example', '*.preview.example'] })];
  for (const provider of ['paid', 'free', 'byUrl']) {
    for (const relay of [open, listing]) {
      for (const host of ['rebound.example', 'localhost.rebound.example', 'notpreview.example'])
        await assertRefused(ask(relay, provider, host), 403, 'forbidden', /`allowedHosts`/);
      for (const host of ['localhost:3000', '127.0.0.1', '[::1]:80'])
        assert.equal((await ask(relay, provider, host)).status, 201);
    }
    for (const host of ['app.example:8443', 'a.preview.example'])
      assert.equal((await ask(listing, provider, host)).status, 201);
    assert.equal((await ask(serve({ authorize: () => 'ada' }), provider, 'any.example')).status, 201);
  }
  assert.equal((await ask(open, 'byok', 'any.example')).status, 201);
  const [refusal] = await eventsOf(open, await (await ask(open, 'wrapped', 'rebound.example')).json());
  assert.match(refusal.message, /`allowedHosts`/);
});

test("stop and waitUntil wait for a provider's finally, however its job ends", async () => {
  const endings = {
    async finishes() {},
    cancelled: (relay, target) => relay.handleCancel(anyRequest(), target),
    async shutDown() {},
  };
  for (const wrap of [(client) => client, withRetry, (client) => withFallback(withRetry(client), client)]) {
    for (const [ending, end] of Object.entries(endings)) {
      let saved = false;
      async function* chat(_, signal) {
        try {
          const aborted = new Promise((stop) => signal.addEventListener('abort', stop));
          yield text('a');
          if (ending !== 'finishes') await aborted;
          yield USAGE;
        } finally {
          await sleep(150);
          saved = true;
        }
      }
      const providers = { mine: { factory: () => wrap({ chat }), keyless: true } };
      const relay = relayOf(chat, { providers, limits: { shutdownGraceMs: 50 } });
      let waited;
      const target = await start(relay, BODY, { waitUntil: (work) => (waited = work.then(() => saved)) });
      for await (const _ of library.readSseDataLines((await relay.handleStream(anyRequest(), target)).body))
        break;
      await end(relay, target);
      await relay.stop();
      assert.deepEqual([saved, await waited], [true, true], `${ending}: ${wrap}`);
    }
  }
});

test("by default Ollama's address is the only URL that passes for a key, even through a wrapper", async () => {
  const providers = { direct: ollamaModelClient, wrapped: (options) => ollamaModelClient(options) };
  const relay = createRelay({ store: createMemoryJobStore(), providers });
  for (const provider of Object.keys(providers)) {
    const request = posting({ ...BODY, provider, apiKey: 'http://127.0.0.1:1' });
    await assertRefused(relay.handleStart(request), 400, 'bad_request', /URL/);
  }
});

test('fetch routes under basePath, and waitUntil lasts until the job is stored', async () => {
  const store = createMemoryJobStore();
  const relay = relayOf(yielding(text('a'), USAGE), { store, basePath: '/llm/' });
  const waits = [];
  const response = await relay.fetch(posting(BODY, 'http://localhost/llm/job'), {
    waitUntil: (work) => waits.push(work),
  });
  const { jobId } = await response.json();
  assert.equal(waits.length, 1);
  await waits[0];
  const other = relayOf(yielding(), { store });
  assert.equal(
    (await other.handleStream(anyRequest({ headers: { 'last-event-id': '1' } }), { jobId })).status,
    204,
  );
  assert.deepEqual(await eventsOf(other, { jobId, from: 1 }), [USAGE]);
  await assertRefused(other.handleStream(anyRequest(), { jobId, from: -1 }), 400, 'bad_request');
  await assertRefused(other.handleCancel(anyRequest(), {}), 400, 'bad_request');
});

test('an aborted request frees its reader, and stop ends the job', async () => {
  const relay = relayOf(hanging(), { limits: { maxReadersPerJob: 1, shutdownGraceMs: 0 } });
  const [target, gone] = [await start(relay), new AbortController()];
  const first = await relay.handleStream(anyRequest({ signal: gone.signal }), target);
  await assertRefused(relay.handleStream(anyRequest(), target), 429, 'rate_limited');
  gone.abort();
  await first.text();
  const second = await relay.handleStream(anyRequest(), target);
  await relay.stop();
  assert.deepEqual(gist(parse(await second.text())), ['a', 'shutting_down']);
  await assertRefused(relay.handleStart(posting()), 503, 'shutting_down');
});

test('a full memory store ends the job that outgrows it, and refuses new ones', async () => {
  const flood = yielding(...Array(100).fill(text('x'.repeat(2000))), USAGE);
  const outgrown = await eventsOf(relayOf(flood, { store: createMemoryJobStore({ maxBytes: 100_000 }) }));
  assert.equal(outgrown.at(-1).code, 'store_failed');

  const relay = relayOf(hanging(), { store: createMemoryJobStore({ maxBytes: 1500 }) });
  const first = await start(relay);
  await assertRefused(relay.handleStart(posting()), 429, 'rate_limited', /full/);
  await relay.handleCancel(anyRequest(), first);
  assert.equal((await relay.handleCancel(anyRequest(), await start(relay))).status, 204);
});

test('a burst of large starts is neither refused nor charged more than its size', async () => {
  const relay = relayOf(yielding(USAGE));
  const body = { ...BODY, messages: [{ role: 'user', text: 'x'.repeat(270_000) }] };
  const responses = await Promise.all(Array.from({ length: 200 }, () => relay.handleStart(posting(body))));
  assert.deepEqual([...new Set(responses.map(({ status }) => status))], [201]);
});

test('an idle relay does not keep Node running', () => {
  const program = `
    import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
    const relay = createRelay({ store: createMemoryJobStore(), providers: { mine() {} } });
    console.log((await relay.fetch(new Request('http://localhost/'))).status);`;
  const printed = execFileSync(process.execPath, ['--input-type=module', '--eval', program], {
    timeout: 30_000,
  });
  assert.equal(String(printed), '404\n');
});

test("the SSE helpers write the relay's own bytes, and read them back", async () => {
  const { encodeSseEvent, readSseDataLines, SSE_DONE_LINE, SSE_STREAM_OPEN } = library;
  const events = [text('é\n'), USAGE];
  const relay = relayOf(yielding(...events));
  const sent = await (await relay.handleStream(anyRequest(), await start(relay))).text();
  assert.equal(sent, SSE_STREAM_OPEN + events.map(encodeSseEvent).join('') + SSE_DONE_LINE);
  assert.equal(encodeSseEvent(text('a')), 'data: {"kind":"text","text":"a"}\n\n');

  const byteByByte = ReadableStream.from(
    [...Buffer.from(`${sent}data: half`)].map((byte) => Uint8Array.of(byte)),
  );
  assert.deepEqual(await collect(readSseDataLines(byteByByte)), [
    ...events.map((event) => JSON.stringify(event)),
    '[DONE]',
  ]);
});
