// Every HTTP provider against a mock that somebody else wrote.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { LLMock } from '@copilotkit/aimock';
import { textOf } from '../support/loopback.js';
import { backends } from './backends.js';
import { CALLS, KEY, WEATHER, wires, withResults } from './wire.js';

const STORY = 'Once upon a time, in Zürich, there was a rather long sentence.';
const toolCalls = CALLS.map(({ name, args }) => ({ name, arguments: JSON.stringify(args) }));

const mock = new LLMock({ port: 0, host: '127.0.0.1' });
mock.on({ userMessage: 'weather', hasToolResult: true }, { content: 'Both are sunny.' });
mock.onMessage('weather', { toolCalls });
mock.onMessage('story', { content: STORY, reasoning: 'A short one.' });
mock.onMessage('broken', { content: STORY }, { chunkSize: 4, latency: 5, truncateAfterChunks: 5 });
await mock.start();
after(() => mock.stop());

const PATHS = { 'openai-compat': '/v1', openrouter: '/api/v1' };
const user = (text) => [{ role: 'user', text }];

for (const { name, turn } of backends) {
  for (const [kind, { model }] of Object.entries(wires)) {
    const options = { model, apiKey: KEY, baseUrl: mock.url + (PATHS[kind] ?? '') };
    const ask = (messages, request) => turn(kind, options, { messages, ...request });

    test(`${kind}, ${name}: thinking and text`, async () => {
      const events = await ask(user('story'), { reasoningEffort: 'low' });
      const seen = [textOf(events, 'thinking'), textOf(events), events.at(-1).kind];
      // aimock puts Ollama's thinking in a field that the real server and its SDK do not have.
      assert.deepEqual(seen, [kind === 'ollama' ? '' : 'A short one.', STORY, 'usage']);
    });

    test(`${kind}, ${name}: a tool loop with parallel calls`, async () => {
      const events = await ask(user('weather'), { tools: [WEATHER] });
      assert.deepEqual(
        events.slice(0, -1).map((call) => call.args),
        CALLS.map((call) => call.args),
      );
      const answer = await ask(withResults(user('weather'), events), { tools: [WEATHER] });
      assert.equal(textOf(answer), 'Both are sunny.');
    });

    test(`${kind}, ${name}: a rate limit and a broken connection can be retried`, async () => {
      mock.nextRequestError(429, { message: 'Slow down' });
      const [limited] = await ask(user('story'));
      assert.deepEqual([limited.code, limited.retryable], ['rate_limited', true]);
      assert.equal((await ask(user('broken'))).at(-1).retryable, true);
    });
  }
}
