// The SDK's `Chat`, which `useChat` wraps, on a chat that outgrows the model's window.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { withFallback } from 'inbrowser';
import { createChatTransport } from 'inbrowser/ai-sdk';
import { createEngine, createEngineModelClient, smollm2_135m } from 'inbrowser/local';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { framesOf, streaming } from '../providers/wire.js';
import { serve } from '../support/loopback.js';

const message = (role, id) => ({ id: `${role}${id}`, role, parts: [{ type: 'text', text: 'Hello there.' }] });
const turns = (count) =>
  Array.from({ length: count }, (_, id) => [message('user', id), message('assistant', id)]).flat();

let engine;
before(async () => {
  await fetchModel(smollm2_135m.model);
  engine = createEngine({ ...smollm2_135m, weightsBaseUrl: modelsDir, cache: false, contextWindow: 96 });
});
after(() => engine.dispose());

for (const [version, name] of Object.entries({ 6: '@ai-sdk/react', 7: 'ai-7-react' })) {
  const { Chat } = await import(name);

  function openChat(client, messages, options) {
    const transport = createChatTransport(client, { system: 'Be brief.', maxOutputTokens: 3, ...options });
    const chat = new Chat({ transport, messages });
    return async (text = 'Hello', body = {}) => {
      await chat.sendMessage({ text }, { body });
      const { role, parts, metadata } = chat.lastMessage;
      const answer = role === 'assistant' ? parts.map((part) => part.text).join('') : undefined;
      return { answer, metadata, error: chat.error };
    };
  }

  describe(`ai ${version}`, () => {
    test('a chat on the engine goes on past the window, and only then has metadata', async () => {
      const send = openChat(createEngineModelClient(engine), []);
      const results = [];
      for (let turn = 0; turn < 8; turn++) results.push(await send());
      for (const { answer, error } of results) assert.deepEqual([Boolean(answer), error], [true, undefined]);
      assert.equal(results[0].metadata, undefined);
      assert.ok(results.at(-1).metadata.droppedMessages > 0);
    });

    test("`overflow: 'error'` turns that off, and a turn's `body` turns it on again", async () => {
      const send = openChat(createEngineModelClient(engine), turns(10), { overflow: 'error' });
      assert.equal((await send()).error.code, 'context_overflow');
      assert.ok((await send('Hello', { overflow: 'trim' })).metadata.droppedMessages > 0);
    });

    test('a message that is too long by itself fails, and the next one is answered', async () => {
      const send = openChat(createEngineModelClient(engine), []);
      assert.equal((await send('word '.repeat(200))).error.code, 'context_overflow');
      assert.ok((await send()).metadata.droppedMessages > 0);
    });

    test('the default suits a provider, which gets the whole chat, and a fallback to one', async (t) => {
      const server = await serve(t, streaming(framesOf('openai-compat', { texts: ['Hi'] })));
      const cloud = openaiCompatModelClient({ model: 'm', baseUrl: server.url });
      const absent = createEngine({ ...smollm2_135m, weightsBaseUrl: `${modelsDir}/absent`, cache: false });
      t.after(() => absent.dispose());
      const fallback = (engine) => withFallback(createEngineModelClient(engine), cloud);
      const forRelay = { provider: 'p', model: 'm', apiKey: 'k' };

      for (const client of [cloud, fallback(absent)]) {
        const result = await openChat(client, turns(10), forRelay)();
        assert.deepEqual(result, { answer: 'Hi', metadata: undefined, error: undefined });
      }
      assert.ok((await openChat(fallback(engine), turns(10), forRelay)()).metadata.droppedMessages > 0);
      assert.deepEqual(
        server.requests.map(({ body }) => body.messages.length),
        [22, 22],
      );
    });
  });
}
