import assert from 'node:assert/strict';
import { getEventListeners, once } from 'node:events';
import { describe, test } from 'node:test';
import { sumModelUsage, withFallback, withRetry } from 'inbrowser';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { until } from '../../scripts/processes.ts';
import { collect, serve } from '../support/loopback.js';
import { openPage, serveSite } from '../support/page.js';

const HELLO = { messages: [{ role: 'user', text: 'hello' }] };
const TEXT = { kind: 'text', text: 'Hi' };
const USAGE = { kind: 'usage', usage: { promptTokens: 1, outputTokens: 1 } };
const error = (code, fields) => ({ kind: 'error', message: 'No', code, ...fields });
const BUSY = error('upstream_failed', { retryable: true });

/** A client that plays `turns` in order, and notes each turn's signal. After its events, a turn hangs. */
function playing(...turns) {
  const signals = [];
  async function* chat(_, signal) {
    const events = turns[signals.push(signal) - 1];
    if (!signal.aborted) yield* events;
    if (['usage', 'error'].includes(events.at(-1)?.kind) && !signal.aborted) return;
    if (!signal.aborted) await once(signal, 'abort');
    yield error('aborted');
  }
  return { id: 'played', supportsTools: true, chat, signals };
}

describe('withRetry', () => {
  test("waits as long as a provider's upstream asks", async (t) => {
    const times = [];
    const server = await serve(t, (response) =>
      times.push(performance.now()) === 1
        ? response.writeHead(429, { 'retry-after-ms': '900' }).end()
        : response.end('data: [DONE]\n\n'),
    );
    const client = withRetry(openaiCompatModelClient({ model: 'm', baseUrl: server.url }));
    assert.deepEqual(
      (await collect(client.chat(HELLO))).map((event) => event.kind),
      ['usage'],
    );
    assert.ok(times[1] - times[0] >= 890);
  });

  test('stops at `maxAttempts`, at content, and at a lasting error', async () => {
    for (const [turn, attempts] of [
      [[BUSY], 2],
      [[TEXT, BUSY], 1],
      [[error('bad_api_key')], 1],
    ]) {
      const client = playing(turn, turn, turn);
      assert.deepEqual(await collect(withRetry(client, { maxAttempts: 2 }).chat(HELLO)), turn);
      assert.equal(client.signals.length, attempts);
    }
  });

  test('an abort ends the wait', async () => {
    const [client, controller] = [playing([{ ...BUSY, retryAfterMs: 59_000 }]), new AbortController()];
    const events = collect(withRetry(client).chat(HELLO, controller.signal));
    await until(() => client.signals[0]?.aborted);
    controller.abort();
    assert.deepEqual([(await events).map((event) => event.code), client.signals.length], [['aborted'], 1]);
  });

  test('a client that throws gives an event', async () => {
    const [event] = await collect(withRetry({ chat: () => assert.fail('broken') }).chat(HELLO));
    assert.deepEqual([event.code, event.message], ['upstream_failed', 'broken']);
  });
});

describe('withFallback', () => {
  async function answer(turn, options, signal) {
    const second = playing([TEXT, USAGE]);
    const events = await collect(withFallback(playing(turn), second, options).chat(HELLO, signal));
    assert.deepEqual(events, second.signals.length > 0 ? [TEXT, USAGE] : turn);
    return second.signals.length > 0 ? 'second' : 'first';
  }

  test('uses the second when the first is unavailable', async () => {
    const loading = ['not_ready', 'download_failed', 'bad_model', 'out_of_memory', 'worker_failed'];
    for (const code of [...loading, 'wasm_unavailable', 'crashed', 'unreachable']) {
      assert.equal(await answer([error(code)]), 'second', code);
    }
  });

  test('nothing else sends the prompt on', async () => {
    for (const code of ['aborted', 'bad_request', 'context_overflow', 'unsupported', 'disposed', undefined]) {
      assert.equal(await answer([error(code)]), 'first', code);
    }
    assert.equal(await answer([TEXT, error('crashed')]), 'first');
    assert.equal(await answer([error('aborted')], {}, AbortSignal.abort()), 'first');
  });

  test('`when` decides, but never for an abort or a bad request', async () => {
    assert.equal(await answer([error('context_overflow')], { when: () => true }), 'second');
    assert.equal(await answer([error('not_ready')], { when: () => false }), 'first');
    assert.equal(await answer([error('not_ready')], { when: () => assert.fail() }), 'first');
    for (const code of ['aborted', 'bad_request'])
      assert.equal(await answer([error(code)], { when: () => true }), 'first');
  });

  test('a client that throws or just stops still gives one ending', async () => {
    const ending = (events, thrown) => ({
      async *chat() {
        yield* events;
        if (thrown) throw thrown;
      },
    });
    const broken = new Error('No');
    for (const [client, expected] of [
      [{ chat: () => assert.fail('No') }, ['upstream_failed']],
      [ending([TEXT], broken), ['text', 'upstream_failed']],
      [ending([USAGE], broken), ['usage']],
      [ending([TEXT]), ['text', 'incomplete']],
    ]) {
      for (const pair of [
        [client, playing()],
        [ending([], error('not_ready')), client],
      ]) {
        const events = await collect(withFallback(...pair).chat(HELLO));
        assert.deepEqual(
          events.map((event) => event.code ?? event.kind),
          expected,
        );
      }
    }
  });

  test('works where no wasm can load', async (t) => {
    const page = await openPage(t, (await serveSite(t)).url);
    await page.route('**/*.wasm', (route) => route.abort());
    const events = await page.evaluate(async (usage) => {
      const { withFallback, withRetry } = await import('/pkg/dist/index.js');
      const plain = {
        async *chat() {
          yield usage;
        },
      };
      return Array.fromAsync(withFallback(withRetry({}), plain).chat({ messages: [] }));
    }, USAGE);
    assert.deepEqual(events, [USAGE]);
  });
});

test('leaving a wrapped turn stops the work, even during a read, and leaves no listener', async () => {
  for (const wrap of [withRetry, (client) => withFallback(playing([error('not_ready')]), client)]) {
    const [client, { signal }] = [playing([TEXT]), new AbortController()];
    const events = wrap(client).chat(HELLO, signal)[Symbol.asyncIterator]();
    await events.next();
    events.next();
    await events.return();
    await until(() => client.signals[0].aborted && getEventListeners(signal, 'abort').length === 0);
  }
});

test('a signal that is no AbortSignal is named by every client, and nothing is sent', async (t) => {
  const { url, requests } = await serve(t, (response) => response.end());
  const provider = openaiCompatModelClient({ model: 'm', baseUrl: url });
  const [relay, target] = [createResumableClient({ startUrl: url }), { provider: 'p', model: 'm' }];
  const clients = [
    provider,
    withRetry(provider),
    withFallback(provider, provider),
    createRelayModelClient(relay, target),
  ];
  const controller = new AbortController();
  for (const signal of [controller, { signal: controller.signal }, { aborted: true }, 'stop', false]) {
    const jobs = [relay.stream({ ...HELLO, ...target, signal }), relay.resume('j', { signal })];
    for (const events of [...jobs, ...clients.map((client) => client.chat(HELLO, signal))]) {
      const [{ code, message }, ...rest] = await collect(events);
      assert.deepEqual([code, /`signal`/.test(message), rest], ['bad_request', true, []], message);
    }
  }
  assert.deepEqual(requests, []);
});

test('sumModelUsage adds what is there, and invents nothing', () => {
  const turns = [
    { promptTokens: 5, outputTokens: 1, costUsd: 0.25 },
    undefined,
    { promptTokens: 7, outputTokens: 2, cachedTokens: 0 },
  ];
  assert.deepEqual(sumModelUsage(turns), {
    promptTokens: 12,
    outputTokens: 3,
    costUsd: 0.25,
    cachedTokens: 0,
  });
  assert.deepEqual(sumModelUsage([]), { promptTokens: 0, outputTokens: 0 });
});
