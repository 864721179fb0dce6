import assert from 'node:assert/strict';
import { test } from 'node:test';
import { readUIMessageStream } from 'ai';
import { createChatTransport } from 'inbrowser/ai-sdk';
import { createResumableClient } from 'inbrowser/client';
import { until } from '../../scripts/processes.ts';
import { collect, serve } from '../support/loopback.js';

const USER = { id: 'u', role: 'user', parts: [{ type: 'text', text: 'hello' }] };
const USAGE = { kind: 'usage', usage: { promptTokens: 1, outputTokens: 1 } };

const storageOn = (saved) => ({
  getItem: (key) => saved.get(key),
  setItem: (key, value) => saved.set(key, value),
  removeItem: (key) => saved.delete(key),
});

/** The request that `messages` become, and the message that the SDK makes of `events`. */
async function exchange(messages, events, body, options) {
  let request;
  async function* chat(asked) {
    request = asked;
    yield* events;
  }
  const transport = createChatTransport({ chat }, { temperature: 1, topK: 5, ...options });
  const stream = await transport.sendMessages({ chatId: 'c', trigger: 'submit-message', messages, body });
  const answer = (await collect(readUIMessageStream({ stream }))).at(-1);
  return { request, answer };
}

test('a signature goes back with its call, a failed tool is reported, and an unanswered call is left out', async () => {
  const signed = { id: 'a', name: 'now', args: {}, signature: 'S' };
  const calls = [signed, { id: 'b', name: 'now', args: {} }].map((call) => ({ kind: 'tool_call', ...call }));
  const { answer } = await exchange([USER], [...calls, USAGE]);
  Object.assign(answer.parts[1], { state: 'output-error', errorText: 'No clock' });
  const { request } = await exchange([USER, JSON.parse(JSON.stringify(answer))], [USAGE]);
  assert.deepEqual(request.messages.slice(1), [
    { role: 'assistant', text: '', toolCalls: [signed] },
    { role: 'tool', toolCallId: 'a', name: 'now', resultJson: '{"error":"No clock"}' },
  ]);
});

test("a turn's `body` overrides the options", async () => {
  const { request } = await exchange([USER], [USAGE], { temperature: 0, system: 'Be brief.' });
  const messages = [
    { role: 'system', text: 'Be brief.' },
    { role: 'user', text: 'hello' },
  ];
  assert.deepEqual(request, { temperature: 0, topK: 5, overflow: 'trim', messages });
});

test("`droppedMessages` joins an app's own metadata only when some were dropped and it has room", async () => {
  for (const [own, droppedMessages, expected] of [
    [undefined, 0, undefined],
    [undefined, 4, { droppedMessages: 4 }],
    [{ at: 1 }, 0, { at: 1 }],
    [Object.freeze({ at: 1 }), 4, { at: 1, droppedMessages: 4 }],
    [{ droppedMessages: 'some' }, 4, { droppedMessages: 'some' }],
    ['stop', 4, 'stop'],
    [[1], 4, [1]],
  ]) {
    const ending = { kind: 'usage', usage: { ...USAGE.usage, droppedMessages } };
    const events = [{ kind: 'text', text: 'Hi' }, ending];
    const { answer } = await exchange([USER], events, {}, { messageMetadata: () => own });
    assert.deepEqual(answer.metadata, expected);
  }
});

test('an attachment is refused, not dropped', async () => {
  const parts = [{ type: 'file', mediaType: 'image/png', url: 'data:,' }];
  await assert.rejects(exchange([{ ...USER, parts }], [USAGE]), { code: 'unsupported' });
});

test('a job is kept for a resume while the caller is signed out, and forgotten once it ends', async (t) => {
  const storage = storageOn(new Map());
  let ending;
  const relay = await serve(t, (response, { method }) => {
    if (method === 'POST') return response.writeHead(201).end('{"jobId":"j"}');
    if (!ending) return response.writeHead(401).end();
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`id: 0\ndata: ${JSON.stringify(ending)}\n\n`);
  });
  const client = createResumableClient({ startUrl: relay.url });
  const transport = createChatTransport(client, { provider: 'p', model: 'm', storage });
  /** Starts a job while signed out, then signs in and reads it to `event`. */
  async function resumedTo(event) {
    ending = undefined;
    const sent = await transport.sendMessages({ chatId: 'c', trigger: 'submit-message', messages: [USER] });
    await assert.rejects(collect(sent), { code: 'unauthorized' });
    ending = event;
    return collect(await transport.reconnectToStream({ chatId: 'c' }));
  }

  assert.equal((await resumedTo(USAGE)).at(-1).type, 'finish');
  assert.equal(await transport.reconnectToStream({ chatId: 'c' }), null);

  const failure = { kind: 'error', code: 'unreachable', message: 'The provider is down.' };
  await assert.rejects(resumedTo(failure), { cause: failure });
  assert.equal(await transport.reconnectToStream({ chatId: 'c' }), null);
});

test('a start that is refused when a reload sends it again is not sent a third time', async (t) => {
  const note = { messageId: 'm', earlier: [], key: 'k'.repeat(32), request: { messages: [] } };
  const saved = new Map([['inbrowser.chat.1:c', JSON.stringify(note)]]);
  const relay = await serve(t, (response, { method }) =>
    response.writeHead(method === 'POST' ? 402 : 204).end(),
  );
  const client = createResumableClient({ startUrl: relay.url });
  const transport = createChatTransport(client, { provider: 'p', model: 'm', storage: storageOn(saved) });
  await assert.rejects(collect(await transport.reconnectToStream({ chatId: 'c' })), { code: 'rate_limited' });
  await until(() => saved.size === 0);
  assert.equal(await transport.reconnectToStream({ chatId: 'c' }), null);
  assert.deepEqual(
    relay.requests.map(({ method }) => method),
    ['POST', 'DELETE'],
  );
});
