// The adapter and the stream helpers, over a scripted engine.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createEngineModelClient, parseToolCalls, smollm2_1_7b, splitThinking } from 'inbrowser/local';
import { collect, textOf } from '../support/loopback.js';

const usage = {
  kind: 'usage',
  promptTokens: 5,
  outputTokens: 2,
  cachedTokens: 1,
  prefillMs: 1,
  decodeMs: 1,
  finishReason: 'stop',
};
const token = (text) => ({ kind: 'token', text });

async function* stream(...events) {
  yield* events;
}

/** `text` as tokens, cut in two at every place, and at all of them. */
function* cuts(text, end = usage) {
  for (let at = 0; at <= text.length; at++)
    yield stream(token(text.slice(0, at)), token(text.slice(at)), end);
  yield stream(...[...text].map(token), end);
}

function scripted(...events) {
  const calls = [];
  const generate = (messages, opts) => {
    calls.push({ messages, opts });
    return stream(...events);
  };
  return { calls, client: createEngineModelClient({ ...smollm2_1_7b, state: 'ready', generate }, 'mine') };
}

test('the adapter flattens calls and results, and passes the options on', async () => {
  const { calls, client } = scripted(usage);
  const tools = [
    { type: 'function', function: { name: 'f', description: 'd', parameters: { type: 'object' } } },
  ];
  const toolCalls = [
    { id: '1', name: 'f', args: { b: 1, a: [true] } },
    { id: '2', name: 'g', args: {} },
  ];
  const messages = [
    { role: 'system', text: 'Be brief.' },
    { role: 'assistant', text: 'Looking.', toolCalls },
    { role: 'tool', toolCallId: '1', name: 'f', resultJson: '{"ok":1}' },
    { role: 'assistant', toolCalls: [toolCalls[1]] },
  ];
  const passed = {
    temperature: 0.5,
    topP: 0.9,
    topK: 3,
    stop: ['x'],
    responseFormat: { jsonSchema: { type: 'string' } },
    tools,
  };
  await collect(client.chat({ messages, ...passed, maxOutputTokens: 7, reasoningEffort: 'high' }));
  await collect(client.chat({ messages, tools, toolUseEnabled: false }));

  assert.deepEqual([client.id, client.supportsTools], ['mine', true]);
  assert.deepEqual(calls[0].messages, [
    { role: 'system', text: 'Be brief.' },
    { role: 'assistant', text: 'Looking.\nTool call: f({"b":1,"a":[true]})\nTool call: g({})' },
    { role: 'user', text: 'Tool f result: {"ok":1}' },
    { role: 'assistant', text: 'Tool call: g({})' },
  ]);
  const { signal, ...opts } = calls[0].opts;
  assert.ok(signal instanceof AbortSignal);
  assert.deepEqual(opts, { ...passed, maxNewTokens: 7, enableThinking: true });
  assert.deepEqual(Object.keys(calls[1].opts), ['signal']);
});

test('the adapter maps each event, and invents none', async () => {
  const [thinking, call] = [
    { kind: 'thinking', text: 'hm' },
    { kind: 'tool_call', id: '1', name: 'f', args: { a: 1 } },
  ];
  const chat = (...events) =>
    collect(scripted(...events).client.chat({ messages: [{ role: 'user', text: 'Hi' }] }));
  assert.deepEqual(await chat(thinking, token('a'), call, usage), [
    thinking,
    { kind: 'text', text: 'a' },
    call,
    { kind: 'usage', usage: { promptTokens: 5, outputTokens: 2, cachedTokens: 1 }, finishReason: 'stop' },
  ]);
  const error = { kind: 'error', message: 'm', code: 'out_of_memory' };
  assert.deepEqual(await chat({ ...error, recoverable: true }), [error]);
});

test("an abort through the adapter reaches the engine's signal", async () => {
  const { calls, client } = scripted(token('a'), new Promise(() => {}));
  const controller = new AbortController();
  const codes = [];
  for await (const event of client.chat({ messages: [{ role: 'user', text: 'Hi' }] }, controller.signal)) {
    codes.push(event.code);
    controller.abort();
  }
  assert.deepEqual([codes, calls[0].opts.signal.aborted], [[undefined, 'aborted'], true]);
});

test('the adapter refuses what would vanish from the prompt or its limits', async () => {
  const { calls, client } = scripted(usage);
  for (const [request, named] of [
    [{ messages: [{ role: 'user', content: 'Hi' }] }, /`messages\[0\].text`/],
    [
      {
        messages: [
          { role: 'user', text: 'Hi', content: 'Hi' },
          { role: 'assistant', content: 'Hi' },
        ],
      },
      /`messages\[1\].text`/,
    ],
    [{ messages: [{ role: 'user', text: 'Hi' }], maxNewTokens: 5 }, /`maxOutputTokens`/],
  ]) {
    const [{ code, message }] = await collect(client.chat(request));
    assert.deepEqual([code, named.test(message), calls], ['bad_request', true, []], message);
  }
});

test('the adapter refuses a 50 MB chat before the engine sees it', async () => {
  const { calls, client } = scripted(usage);
  const [{ code, message }] = await collect(
    client.chat({ messages: [{ role: 'user', text: 'x'.repeat(50e6) }] }),
  );
  assert.deepEqual([code, calls], ['context_overflow', []], message);
});

test("a call's argument named `__proto__` stays an argument", async () => {
  const call = '<tool_call>{"name":"f","arguments":{"__proto__":{"admin":true}}}</tool_call>';
  const [{ args }] = await collect(parseToolCalls(stream(token(call), usage)));
  assert.deepEqual([Object.keys(args), args.admin], [['__proto__'], undefined]);
});

test('thinking is split off wherever the tokens end', async () => {
  for (const [text, tags, thought, said] of [
    ['a<think>b < c</think>d<thi', undefined, 'b < c', 'ad<thi'],
    ['b]]d[[e]', { openTag: '[[', closeTag: ']]', implicitOpen: true }, 'be]', 'd'],
  ]) {
    for (const events of cuts(text)) {
      const split = await collect(splitThinking(events, tags));
      assert.deepEqual(
        [textOf(split, 'thinking'), textOf(split, 'token'), split.at(-1)],
        [thought, said, usage],
      );
    }
  }
  assert.equal((await collect(splitThinking(stream(usage), { openTag: '' })))[0].code, 'bad_request');
});

test('tool calls are parsed wherever the tokens end, and what is no call stays text', async () => {
  const call = (json) => `<tool_call>${json}</tool_call>`;
  const cutOff = { ...usage, finishReason: 'length' };
  for (const [text, calls, said, finishReason, end] of [
    [
      `Sure. ${call('\n{"name":"f","arguments":{"a":"</tool_call>"}}\n')}`,
      [['f', { a: '</tool_call>' }]],
      'Sure. ',
      'tool_calls',
    ],
    [
      call('[{"name":"f"},{"name":"g","arguments":{"b":1}}]') + call('{"name":"h"}'),
      [
        ['f', {}],
        ['g', { b: 1 }],
        ['h', {}],
      ],
      '',
      'tool_calls',
    ],
    [
      call('{"name":"f","arguments":[1234567890123456789]}'),
      [['f', [1234567890123456800]]],
      '',
      'tool_calls',
    ],
    [call('{oops}') + call('{"arguments":1}'), [], call('{oops}') + call('{"arguments":1}'), 'stop'],
    [`${call('{"name":"f"}')}<tool_call>{"na`, [['f', {}]], '<tool_call>{"na', 'length', cutOff],
  ]) {
    for (const events of cuts(text, end)) {
      const parsed = await collect(parseToolCalls(events));
      const found = parsed.filter(({ kind }) => kind === 'tool_call');
      assert.deepEqual(
        [found.map(({ name, args }) => [name, args]), textOf(parsed, 'token'), parsed.at(-1).finishReason],
        [calls, said, finishReason],
      );
      assert.equal(new Set(found.map(({ id }) => id)).size, calls.length);
    }
  }
});
