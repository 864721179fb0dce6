// What each upstream is known to send or to refuse, beyond the shared contract.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../scripts/processes.ts';
import { serve, textOf } from '../support/loopback.js';
import { backends, HELLO } from './backends.js';
import * as wire from './wire.js';

const { anthropicMessage, CALLS, candidate, chunk, data, DONE, framesOf, WEATHER, withResults } = wire;

for (const { name, turn } of backends) {
  /** The events of `frames`, and the request that asked for them. */
  async function exchange(t, kind, { frames = framesOf(kind, {}), answer, request, ...options }) {
    const server = await serve(t, answer ?? wire.streaming(frames));
    const events = await turn(kind, wire.optionsFor(kind, server, options), { ...HELLO, ...request });
    return { events, last: events.at(-1), ...server.requests[0] };
  }
  const failing = (status, error, headers) => (response) =>
    response.writeHead(status, headers).end(JSON.stringify({ error }));

  describe(`seed, repetitionPenalty and overflow, ${name}`, () => {
    test('an upstream that lacks a field refuses it by name, unless it asks for nothing', async (t) => {
      const server = await serve(t, wire.streaming(DONE));
      for (const [kind, field, path = ''] of [
        ['anthropic', 'seed'],
        ['anthropic', 'repetitionPenalty'],
        ['gemini', 'repetitionPenalty'],
        // OpenAI is known by its name in the URL.
        ['openai-compat', 'repetitionPenalty', '/api.openai.com/v1'],
      ]) {
        const options = wire.optionsFor(kind, server, { baseUrl: server.url + path });
        const [{ code, message }] = await turn(kind, options, { ...HELLO, [field]: 2 });
        assert.deepEqual([code, message.includes(`\`${field}\``)], ['unsupported', true], message);
        assert.deepEqual(server.requests, []);
        await turn(kind, options, { ...HELLO, repetitionPenalty: 1 });
        assert.doesNotMatch(JSON.stringify(server.requests.pop().body), /penalty/i);
      }
    });

    test('`trim` changes no request, and the error for a long chat says so', async (t) => {
      for (const kind of Object.keys(wire.wires)) {
        const answer = failing(400, { message: 'The prompt is too long' });
        const trimmed = await exchange(t, kind, { answer, request: { overflow: 'trim' } });
        assert.deepEqual(trimmed.body, (await exchange(t, kind, {})).body);
        assert.equal(trimmed.last.code, 'context_overflow');
        assert.match(trimmed.last.message, /trims only on the device/);
      }
    });
  });

  describe(`anthropic, ${name}`, () => {
    const ask = (t, what) => exchange(t, 'anthropic', what);

    test('an overload under status 200 can be retried', async (t) => {
      const { error, frame } = wire.wires.anthropic;
      const { events } = await ask(t, { frames: frame(error('Overloaded')) });
      assert.deepEqual(
        events.map((event) => event.retryable),
        [true],
      );
    });

    test('thinking goes back unchanged and in place, and only within its tool loop', async (t) => {
      const use = (id) => ({ type: 'tool_use', id, name: 'now', input: {} });
      const said = (text) => [
        { type: 'text', text: '' },
        { type: 'text_delta', text },
      ];
      const hidden = { type: 'thinking', thinking: '', signature: '' };
      const redacted = { type: 'redacted_thinking', data: 'R' };
      const signed = [hidden, { type: 'signature_delta', signature: 'S' }];
      const blocks = [signed, said('Één. '), [use('a')], [redacted], said('Two.'), [use('b')]];
      const { events } = await ask(t, { frames: anthropicMessage(blocks, 'tool_use') });

      const messages = withResults(HELLO.messages, events);
      const { body } = await ask(t, { request: { messages } });
      const [one, two] = ['Één. ', 'Two.'].map((text) => ({ type: 'text', text }));
      assert.deepEqual(body.messages[1].content, [
        { ...hidden, signature: 'S' },
        one,
        use('a'),
        redacted,
        two,
        use('b'),
      ]);

      const later = [...messages, { role: 'assistant', text: 'Noon.' }, ...HELLO.messages];
      assert.doesNotMatch(JSON.stringify((await ask(t, { request: { messages: later } })).body), /thinking/);
    });

    test('each generation gets the thinking and sampling fields that it accepts', async (t) => {
      const sent = async (model, request) => {
        const { body, headers } = await ask(t, { model, request });
        return [headers['anthropic-version'], body.thinking, body.temperature, body.top_p];
      };
      const sampled = { temperature: 0.5, topP: 0.9 };
      const thinking = { ...sampled, reasoningEffort: 'high', maxOutputTokens: 5000 };
      const [old, none] = ['2023-06-01', undefined];
      const budget = { type: 'enabled', budget_tokens: 4000 };
      assert.deepEqual(await sent('claude-haiku-4-5-20251001', sampled), [old, none, 0.5, none]);
      assert.deepEqual(await sent('claude-sonnet-4-20250514', thinking), [old, budget, none, none]);
      assert.deepEqual(await sent('claude-sonnet-4-6', thinking), [old, { type: 'adaptive' }, none, none]);
      const shown = { type: 'adaptive', display: 'summarized' };
      assert.deepEqual(await sent('claude-opus-4-7', thinking), ['2026-10-21', shown, none, none]);
      assert.deepEqual(await sent('claude-fable-5', { ...sampled, reasoningEffort: 'off' }), [
        '2026-10-21',
        none,
        none,
        none,
      ]);
    });

    test('a call without arguments gets an empty object', async (t) => {
      const block = [
        { type: 'tool_use', id: 'a', name: 'now', input: {} },
        { type: 'input_json_delta', partial_json: '' },
      ];
      const { events } = await ask(t, { frames: anthropicMessage([block], 'tool_use') });
      assert.deepEqual(events[0], { kind: 'tool_call', id: 'a', name: 'now', args: {} });
    });

    test('a refusal or an unknown ending runs no call', async (t) => {
      for (const [reason, code] of [
        ['refusal', 'refused'],
        ['something_new', 'incomplete'],
      ]) {
        const frames = anthropicMessage([[{ type: 'tool_use', id: 'a', name: 'now' }]], reason);
        assert.deepEqual(
          (await ask(t, { frames })).events.map((event) => event.code),
          [code],
        );
      }
    });

    test("switched-off tools stay declared for a chat that used them, with other providers' ids made plain", async (t) => {
      const messages = withResults(HELLO.messages, [
        { kind: 'tool_call', ...CALLS[0], id: 'functions.weather:0' },
      ]);
      const { body } = await ask(t, { request: { messages, tools: [WEATHER], toolUseEnabled: false } });
      assert.deepEqual([body.tools.length, body.tool_choice], [1, { type: 'none' }]);
      assert.deepEqual(
        body.messages[1].content.map((block) => block.id),
        ['functions_weather_0'],
      );
      assert.equal(body.messages[2].content[0].tool_use_id, 'functions_weather_0');
    });

    test('a spend limit is not retried, and `x-should-retry` has the last word', async (t) => {
      const spent = { message: 'Limit', details: { error_code: 'enforced_spend_limit_reached' } };
      assert.equal((await ask(t, { answer: failing(429, spent) })).last.retryable, false);
      assert.equal(
        (await ask(t, { answer: failing(500, {}, { 'x-should-retry': 'false' }) })).last.retryable,
        false,
      );
    });
  });

  describe(`gemini, ${name}`, () => {
    const ask = (t, what) => exchange(t, 'gemini', what);

    test('an error as bare JSON is reported in its own words', async (t) => {
      const error = JSON.stringify(wire.wires.gemini.error('The model is overloaded'), null, 2);
      const { last } = await ask(t, { frames: [candidate([{ text: 'a' }]), error] });
      assert.match(last.message, /503: The model is overloaded/);
    });

    test('a malformed call, an unknown ending and a blocked prompt are no empty successes', async (t) => {
      const codeOf = async (payload) => (await ask(t, { frames: data(payload) })).last.code;
      assert.equal(
        await codeOf({ candidates: [{ finishReason: 'MALFORMED_FUNCTION_CALL' }] }),
        'upstream_failed',
      );
      assert.equal(await codeOf({ candidates: [{ finishReason: 'SOMETHING_NEW' }] }), 'upstream_failed');
      assert.equal(await codeOf({ promptFeedback: { blockReason: 'SAFETY' } }), 'refused');
    });

    test('a malformed call has been paid for, so it is not retried', async (t) => {
      const frames = data({ candidates: [{ finishReason: 'MALFORMED_FUNCTION_CALL' }] });
      assert.equal((await ask(t, { frames })).last.retryable, false);
    });

    test('a fractional `retryDelay` is the wait, and a daily quota is not retried', async (t) => {
      const ending = async (...details) => (await ask(t, { answer: failing(429, { details }) })).last;
      assert.equal((await ending({ retryDelay: '12.5s' })).retryAfterMs, 12_500);
      const daily = { violations: [{ quotaId: 'GenerateRequestsPerDayPerProjectPerModel' }] };
      assert.equal((await ending(daily, { retryDelay: '12s' })).retryable, false);
    });

    test("calls without ids get distinct ones, and another model's calls pass the signature check", async (t) => {
      const call = { functionCall: { name: 'now' } };
      const { events } = await ask(t, { frames: candidate([call, call], { finishReason: 'STOP' }) });
      assert.notEqual(events[0].id, events[1].id);
      const { body } = await ask(t, { request: { messages: withResults(HELLO.messages, events) } });
      const signatures = body.contents[1].parts.map((part) => part.thoughtSignature);
      assert.deepEqual(signatures, ['skip_thought_signature_validator', undefined]);
    });

    test('each generation gets the thinking field that it accepts', async (t) => {
      const sent = async (model, reasoningEffort) =>
        (await ask(t, { model, request: { reasoningEffort } })).body.generationConfig?.thinkingConfig;
      assert.equal(await sent('gemini-2.0-flash', 'high'), undefined);
      assert.deepEqual(await sent('gemini-2.5-flash', 'off'), { includeThoughts: false, thinkingBudget: 0 });
      assert.deepEqual(await sent('gemini-2.5-pro', 'off'), { includeThoughts: false, thinkingBudget: 128 });
      assert.deepEqual(await sent('gemini-3-pro-preview', 'medium'), {
        includeThoughts: true,
        thinkingLevel: 'HIGH',
      });
    });

    test("a model's name cannot change the URL", async (t) => {
      for (const model of ['x/../../files', 'x?key=1', 'x#', 'x%2f']) {
        const { last, url } = await ask(t, { model });
        assert.deepEqual([last.code, url], ['bad_request', undefined]);
      }
    });
  });

  describe(`openrouter, ${name}`, () => {
    const ask = (t, what) => exchange(t, 'openrouter', what);

    test('encrypted reasoning goes back whole and in order', async (t) => {
      const details = ['A', 'B'].map((data) => ({ type: 'reasoning.encrypted', data, index: 0 }));
      const frames = [chunk({ reasoning_details: details }), ...framesOf('openrouter', { calls: CALLS })];
      const messages = withResults(HELLO.messages, (await ask(t, { frames })).events);
      assert.deepEqual((await ask(t, { request: { messages } })).body.messages[1].reasoning_details, details);
    });

    test("the words of the model's own vendor are passed on", async (t) => {
      const error = { message: 'Provider returned error', metadata: { raw: 'Missing signature' } };
      assert.match((await ask(t, { answer: failing(400, error) })).last.message, /Missing signature/);
    });

    test('lack of credit is retried only with a `Retry-After`', async (t) => {
      assert.equal((await ask(t, { answer: failing(402, {}) })).last.retryable, false);
      assert.equal((await ask(t, { answer: failing(402, {}, { 'retry-after': '1' }) })).last.retryable, true);
    });
  });

  describe(`openai-compat, ${name}`, () => {
    const ask = (t, what) => exchange(t, 'openai-compat', what);

    test('calls that share an index, or have none, stay apart', async (t) => {
      for (const index of [0, undefined]) {
        const pieces = CALLS.map(({ id, name, args }) => ({
          index,
          id,
          function: { name, arguments: JSON.stringify(args) },
        }));
        const { events } = await ask(t, { frames: [chunk({ tool_calls: pieces }, 'tool_calls'), DONE] });
        assert.deepEqual(
          events.slice(0, -1),
          CALLS.map((call) => ({ kind: 'tool_call', ...call })),
        );
      }
    });

    test('an empty finish reason, text in the last chunk and an unclosed [DONE] are fine', async (t) => {
      const frames = [chunk({ content: 'a' }, ''), chunk({ content: 'b' }, 'stop'), 'data: [DONE]'];
      const { events, last } = await ask(t, { frames });
      assert.deepEqual([textOf(events), last.finishReason], ['ab', 'stop']);
    });

    test('an error is not undone by a later [DONE], in either field', async (t) => {
      const error = { code: 400, message: 'Too long', type: 'exceed_context_size_error' };
      for (const frame of [`error: ${JSON.stringify(error)}\n\n`, data({ error })]) {
        assert.equal((await ask(t, { frames: [frame, DONE] })).last.code, 'context_overflow');
      }
    });

    test('repeated usage is replaced, and repeated thinking is read once', async (t) => {
      const usage = { prompt_tokens: 9, completion_tokens: 2 };
      const usages = [usage, { ...usage, prompt_tokens_details: { cached_tokens: 8 } }].map(wire.usageChunk);
      const frames = [
        chunk({ reasoning: 'a', reasoning_content: 'a' }),
        chunk({ reasoning: 'b' }),
        ...usages,
        DONE,
      ];
      const { events, last } = await ask(t, { frames });
      assert.equal(textOf(events, 'thinking'), 'ab');
      assert.deepEqual(last.usage, { promptTokens: 9, outputTokens: 2, cachedTokens: 8 });
    });

    test('tools can be sent with reasoning off, for models that refuse both together', async (t) => {
      const { body } = await ask(t, { request: { tools: [WEATHER], reasoningEffort: 'off' } });
      assert.deepEqual([body.reasoning_effort, body.tools], ['none', [WEATHER]]);
    });

    test('arguments arrive as `JSON.parse` reads them', async (t) => {
      const text = '{"id":12345678901234567890,"__proto__":{"admin":true},"a":null}';
      const frames = [
        chunk({ tool_calls: [{ id: 'a', function: { name: 'f', arguments: text } }] }, 'tool_calls'),
        DONE,
      ];
      assert.deepEqual((await ask(t, { frames })).events[0].args, JSON.parse(text));
    });

    test("a call's bare name does not pass for a call, unless the finish is a good one", async (t) => {
      const named = { tool_calls: [{ index: 0, id: 'a', function: { name: 'delete_all' } }] };
      for (const [reason, expected] of [
        [null, ['incomplete']],
        ['model_length', ['incomplete']],
        ['stop', ['tool_call', 'usage']],
      ]) {
        const { events } = await ask(t, { frames: [chunk(named, reason), DONE] });
        assert.deepEqual(
          events.map((event) => event.code ?? event.kind),
          expected,
        );
      }
    });

    test('a date in `Retry-After` is the wait, and a past one is no wait', async (t) => {
      const waitUntil = async (ms) => {
        const headers = { 'retry-after': new Date(Date.now() + ms).toUTCString() };
        return (await ask(t, { answer: failing(429, {}, headers) })).last.retryAfterMs;
      };
      const wait = await waitUntil(3_600_000);
      assert.ok(wait > 3_000_000 && wait <= 3_600_000, `${wait}`);
      assert.equal(await waitUntil(-60_000), 0);
    });

    test('a long error without spaces keeps its start, and no part of the key', async (t) => {
      const { last } = await ask(t, { answer: failing(400, { keys: Array(200).fill(wire.KEY).join('') }) });
      assert.match(last.message, /400: \{"keys":"\[redacted\].*Fix the request/);
      assert.ok(last.message.length < 700 && !last.message.includes('sk'), last.message);
    });

    test('the turn ends at [DONE], and its connection gets a moment to finish', async (t) => {
      const server = await serve(t, (response) => response.write(DONE));
      const [event] = await turn('openai-compat', wire.optionsFor('openai-compat', server));
      await sleep(50);
      assert.deepEqual([event.kind, server.requests[0].closed], ['usage', false]);
      await until(() => server.requests[0].closed);
    });

    test('a connection that closes as it is used gets one more try, unless it was slow to', async (t) => {
      const after = async (cuts, delayMs) => {
        const server = await serve(t, async (response, _, index) => {
          if (index >= cuts) return response.end(DONE);
          await sleep(delayMs);
          response.socket.destroy();
        });
        const [event] = await turn('openai-compat', wire.optionsFor('openai-compat', server));
        return [event.code ?? event.kind, server.requests.length];
      };
      assert.deepEqual(await after(1, 0), ['usage', 2]);
      assert.deepEqual(await after(2, 0), ['unreachable', 2]);
      assert.deepEqual(await after(1, 1100), ['unreachable', 1]);
    });

    test('endless calls are refused', async (t) => {
      const frames = Array.from({ length: 1025 }, (_, index) => chunk({ tool_calls: [{ index }] }));
      assert.equal((await ask(t, { frames })).last.code, 'too_large');
    });

    test('broken arguments, a refusal and a spent quota are errors', async (t) => {
      const broken = chunk(
        {
          tool_calls: [{ index: 0, id: 'a', function: { name: 'f', arguments: '{"a' } }],
        },
        'tool_calls',
      );
      const { last } = await ask(t, { frames: [broken, DONE] });
      assert.match(last.message, /not JSON/);
      assert.equal(last.retryable, false);
      assert.equal((await ask(t, { frames: [chunk({ refusal: 'No' }, 'stop'), DONE] })).last.code, 'refused');
      assert.equal(
        (await ask(t, { answer: failing(429, { code: 'insufficient_quota' }) })).last.retryable,
        false,
      );
    });

    test("a base URL's slash and query are kept in place", async (t) => {
      const server = await serve(t, wire.streaming(DONE));
      await turn('openai-compat', { model: 'm', baseUrl: `${server.url}/v1/?api-version=1` });
      const [{ url, headers }] = server.requests;
      assert.deepEqual([url, headers.authorization], ['/v1/chat/completions?api-version=1', undefined]);
    });
  });

  describe(`ollama, ${name}`, () => {
    test('`apiKey` is the URL, unless `baseUrl` is set', async (t) => {
      const [named, fixed] = await Promise.all(
        [0, 1].map(() => serve(t, wire.streaming(framesOf('ollama', {})))),
      );
      await turn('ollama', { model: 'm', apiKey: named.url });
      await turn('ollama', { model: 'm', apiKey: named.url, baseUrl: fixed.url });
      const tokens = [named, fixed].map((server) =>
        server.requests.map(({ headers }) => headers.authorization),
      );
      assert.deepEqual(tokens, [[undefined], [undefined]]);
      const [event] = await turn('ollama', { model: 'm', apiKey: named.url.replace('http://', '') });
      assert.equal(event.code, 'bad_request');
    });

    test('gpt-oss gets a thinking level, and other models a switch', async (t) => {
      const think = async (model) =>
        (await exchange(t, 'ollama', { model, request: { reasoningEffort: 'off' } })).body.think;
      assert.deepEqual([await think('gpt-oss:20b'), await think('qwen3')], ['low', false]);
    });
  });
}
