// A field that would change the answer is honoured or refused by name, whichever client gets it.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { withFallback } from 'inbrowser';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { createEngine, createEngineModelClient, smollm2_135m } from 'inbrowser/local';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { collect, serve, textOf } from '../support/loopback.js';

const HELLO = { messages: [{ role: 'user', text: 'Hello' }] };

/** An engine that notes the options of each answer in `calls`. */
function recordingEngine() {
  const calls = [];
  const counts = { promptTokens: 1, outputTokens: 1, cachedTokens: 0, prefillMs: 0, decodeMs: 0 };
  async function* generate(_, opts) {
    calls.push(opts);
    yield { kind: 'usage', ...counts, finishReason: 'stop' };
  }
  return { ...smollm2_135m, state: 'ready', generate, calls };
}

/** `client` behind a relay. */
function relayed(t, client) {
  const providers = { own: { factory: () => client, keyless: true } };
  const relay = createRelay({ store: createMemoryJobStore(), providers, allowAnonymous: true });
  t.after(() => relay.stop());
  const fetchImpl = (url, init) => relay.fetch(new Request(url, init));
  const resumable = createResumableClient({ startUrl: 'http://localhost/api/inference/job', fetchImpl });
  return createRelayModelClient(resumable, { provider: 'own', model: 'm' });
}

const ending = async (client, fields) => (await collect(client.chat({ ...HELLO, ...fields }))).at(-1);

function assertRefused({ code, message }, field) {
  assert.deepEqual([code, message?.includes(`${field}\``)], ['bad_request', true], `${field}: ${message}`);
}

test("every client refuses another API's setting by name, and asks no model", async (t) => {
  const [engine, upstream] = [recordingEngine(), await serve(t, (response) => response.end())];
  const device = createEngineModelClient(engine);
  const clients = [
    device,
    relayed(t, device),
    openaiCompatModelClient({ model: 'm', baseUrl: upstream.url }),
  ];
  const settings = {
    frequencyPenalty: 0.5,
    presence_penalty: 0.5,
    toolChoice: 'required',
    minP: 0.1,
    logit_bias: { 1: -100 },
    providerOptions: { openai: {} },
    repetition_penalty: 1.2,
    thinking: { type: 'adaptive' },
  };
  for (const client of clients) {
    for (const [field, value] of Object.entries(settings)) {
      assertRefused(await ending(client, { [field]: value }), field);
    }
  }
  assert.deepEqual([engine.calls, upstream.requests], [[], []]);
});

test("the engine's client refuses a field that it does not know, or a wrong value", async () => {
  const engine = recordingEngine();
  const wrong = { temprature: 1, priority: 'normal', seed: 0.5, repetitionPenalty: 0, overflow: 'cut' };
  for (const [field, value] of Object.entries(wrong)) {
    assertRefused(await ending(createEngineModelClient(engine), { [field]: value }), field);
  }
  assert.deepEqual(engine.calls, []);
});

test("a request that is also a relay's, and an app's own fields on a message, reach the engine", async (t) => {
  const device = createEngineModelClient(recordingEngine());
  const forRelay = { provider: 'p', model: 'm', apiKey: 'k', idempotencyKey: 'i', unset: undefined };
  const messages = [{ role: 'user', text: 'Hello', id: 1, thinking: 'Hm' }];
  const cloud = { id: 'cloud', chat: () => assert.fail('The prompt left the device') };
  assert.equal((await ending(withFallback(device, cloud), { ...forRelay, messages })).kind, 'usage');
  // A relay passes over an app's own fields, whichever model is behind it.
  assert.equal((await ending(relayed(t, device), { chatId: 'c' })).kind, 'usage');
});

test('`priority` goes to the engine with each chat, and a wrong one is refused', async () => {
  const engine = recordingEngine();
  const clientWith = (priority) => createEngineModelClient(engine, 'device', { priority });
  const priorities = ['interactive', 'normal', 'background', undefined];
  for (const client of priorities.map(clientWith)) await Promise.all([ending(client), ending(client)]);
  for (const priority of ['urgent', 1, {}]) assertRefused(await ending(clientWith(priority)), 'priority');
  assert.deepEqual(
    engine.calls.map((opts) => opts.priority),
    priorities.flatMap((priority) => [priority, priority]),
  );
});

describe('on SmolLM2-135M', () => {
  let engine;
  before(async () => {
    await fetchModel(smollm2_135m.model);
    engine = createEngine({ ...smollm2_135m, weightsBaseUrl: modelsDir, cache: false, contextWindow: 128 });
  });
  after(() => engine.dispose());

  /** The client's answer, which must be the engine's own for the same options. */
  async function answer(text, options) {
    const messages = [{ role: 'user', text }];
    const client = createEngineModelClient(engine);
    const said = textOf(await collect(client.chat({ messages, maxOutputTokens: 12, ...options })));
    const own = await collect(engine.generate(messages, { maxNewTokens: 12, ...options }));
    assert.equal(said, textOf(own, 'token'));
    return said;
  }

  test('`seed` chooses the answer', async () => {
    const story = (seed) => answer('Tell me a story.', { temperature: 1.5, seed });
    assert.notEqual(await story(1), await story(2));
  });

  test('`repetitionPenalty` changes the answer', async () => {
    const echo = (repetitionPenalty) => answer('Repeat this: cat cat cat cat cat', { repetitionPenalty });
    assert.notEqual(await echo(1), await echo(5));
  });

  test('`overflow` trims a long chat and says so, behind a relay too', async (t) => {
    const turn = [...HELLO.messages, { role: 'assistant', text: 'Hello to you.' }];
    const long = { messages: [...Array(20).fill(turn).flat(), ...HELLO.messages], maxOutputTokens: 2 };
    const device = createEngineModelClient(engine);
    for (const client of [device, relayed(t, device)]) {
      assert.equal((await ending(client, long)).code, 'context_overflow');
      const { usage } = await ending(client, { ...long, overflow: 'trim' });
      assert.ok(usage.droppedMessages > 0 && usage.promptTokens < 128, JSON.stringify(usage));
    }
  });
});
