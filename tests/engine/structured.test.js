// JSON, tools and memory, with real models in Chromium.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import Ajv from 'ajv';
import { smollm2_1_7b, smollm2_135m, smollm2_360m } from 'inbrowser/local';
import { launchChromium } from '../../scripts/browser.ts';
import { modelsDir } from '../../scripts/models.ts';
import { until } from './inside/check.js';
import { equip } from './page-with-engine.js';
import { startSite } from './site.js';

const site = await startSite();
const browser = await launchChromium(['--js-flags=--expose-gc']);
after(async () => {
  await browser.close();
  site.close();
});

async function pageFor(t, preset) {
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(site.url);
  return equip(page, preset);
}

const object = (properties, required = Object.keys(properties)) => ({
  type: 'object',
  properties,
  required,
  additionalProperties: false,
});
const word = { type: 'string', maxLength: 12 };
const SCHEMAS = [
  object({
    name: word,
    address: object({ city: word, floor: { type: 'integer', minimum: 0, maximum: 99 } }),
  }),
  object({ mood: { enum: ['glad', 'sad', 'très "calme"', null, 3] }, sure: { type: 'boolean' } }),
  {
    type: 'array',
    items: object({ n: { type: 'integer', minimum: -9, maximum: 9 } }),
    minItems: 1,
    maxItems: 3,
  },
  object({ id: { type: 'string', pattern: '^[A-Z]{2}\\d$' }, note: word, score: { type: 'number' } }, ['id']),
  {
    $defs: {
      tree: object({
        leaf: { type: 'boolean' },
        next: { anyOf: [{ $ref: '#/$defs/tree' }, { type: 'null' }] },
      }),
    },
    $ref: '#/$defs/tree',
  },
];

test('200 sampled answers validate against their schemas, or end with length', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const { answers, before, after } = await page.evaluate(async (schemas) => {
    const { workerUrl, ask } = flawed();
    const engine = start({ workerUrl, cache: false });
    await read(engine.generate(user('Hi'), { maxNewTokens: 1 }));
    const before = (await ask('report')).files;
    const one = (_, seed) =>
      read(
        engine.generate(user('Describe a person as JSON.'), {
          seed,
          temperature: 1.2,
          maxNewTokens: 96,
          responseFormat: { jsonSchema: schemas[seed % schemas.length] },
        }),
      );
    return {
      answers: await Promise.all(Array.from({ length: 200 }, one)),
      before,
      after: (await ask('report')).files,
    };
  }, SCHEMAS);
  // The grammar is compiled once, and only when it is needed.
  assert.deepEqual(after, [...before, 'kept']);

  const validators = SCHEMAS.map((schema) => new Ajv().compile(schema));
  const finished = SCHEMAS.map(() => 0);
  answers.forEach(({ text, end }, seed) => {
    if (end.finishReason === 'length') return;
    assert.equal(end.finishReason, 'stop', end.message);
    assert.ok(validators[seed % SCHEMAS.length](JSON.parse(text)), text);
    finished[seed % SCHEMAS.length]++;
  });
  // The last two schemas allow a number, or a chain, of any length.
  assert.deepEqual(finished.slice(0, 3), [40, 40, 40]);
  assert.ok(finished[3] > 0 && finished[4] > 0, String(finished));
  assert.ok(new Set(answers.map(({ text }) => text)).size > 80);
});

test('with thinking on, reasoning comes first and the answer still fits its schema', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const { events, text } = await page.evaluate(() => {
    // SmolLM2 cannot think, so its first sentence stands in for that.
    const thinkingTags = { closeTag: '.', implicitOpen: true };
    const engine = start({
      cache: false,
      capabilities: { ...local.smollm2_135m.capabilities, supportsThinking: true, thinkingTags },
    });
    const request = {
      messages: user('What is the capital of France?'),
      reasoningEffort: 'low',
      responseFormat: { jsonSchema: { enum: ['Paris', 'Rome'] } },
    };
    return read(local.createEngineModelClient(engine).chat(request));
  });
  assert.match(
    events.map((event) => (event.kind === 'thinking' ? event.text : '')).join(''),
    /^[^.]*Paris[^.]*$/,
  );
  assert.match(JSON.parse(text), /^(Paris|Rome)$/);
});

test('tags inside a JSON answer are part of it', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const value = 'a <think>b</think> <tool_call>[]</tool_call> c';
  const tools = [{ type: 'function', function: { name: 'f', description: '', parameters: {} } }];
  const [ignored, { text }] = await page.evaluate(
    async ({ value, tools, chatTemplate }) => {
      const capabilities = {
        ...local.smollm2_135m.capabilities,
        supportsThinking: true,
        supportsTools: true,
      };
      const ask = (changes) =>
        read(
          start({ capabilities, ...changes }).generate(user(`Repeat in quotes: "${value}"`), {
            tools,
            responseFormat: { jsonSchema: { const: value } },
          }),
        );
      return [await ask({}), await ask({ chatTemplate })];
    },
    {
      value,
      tools,
      chatTemplate: `{{ '' if not tools else ' ' }}<|im_start|>user\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n`,
    },
  );
  assert.match(`${ignored.end.code}: ${ignored.end.message}`, /^unsupported: .*no place for tools/);
  assert.equal(JSON.parse(text), value);
});

test('schemas as zod writes them are enforced, or refused by name', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  const [record, lookahead] = await page.evaluate(() => {
    const engine = start({ cache: false });
    const ask = (jsonSchema) => read(engine.generate(user('Give JSON.'), { responseFormat: { jsonSchema } }));
    const counts = {
      type: 'object',
      propertyNames: { type: 'string' },
      additionalProperties: { const: 1 },
      maxProperties: 1,
      enum: undefined,
    };
    const properties = { counts, propertyNames: { type: 'string', maxLength: 0 } };
    return Promise.all([
      ask({ type: 'object', properties, required: Object.keys(properties), additionalProperties: false }),
      ask({ type: 'string', pattern: '^(?!a)b$' }),
    ]);
  });
  assert.deepEqual(Object.keys(JSON.parse(record.text || record.end.message)), ['counts', 'propertyNames']);
  assert.match(lookahead.end.message, /`pattern`.*look-around/);
});

/** Asserts that the wasm memory is within the weights, the KV cache of `tokens`, and 96 MB. */
function assertMemory(t, { bytes, needs, tokens }) {
  const kvPerToken = (needs.memoryBytes - needs.weightBytes - 96e6) / 8192;
  const overhead = bytes - needs.weightBytes - tokens * kvPerToken;
  t.diagnostic(`${Math.round(overhead / 1e6)} MB beside the weights and the KV cache`);
  assert.ok(overhead > 0 && overhead <= 96e6, `${overhead}`);
}

test('cold or cached, memory is the weights, the KV cache and at most 96 MB', async (t) => {
  const page = await pageFor(t, smollm2_360m);
  for (const cached of [false, true]) {
    const measured = await page.evaluate(async () => {
      const { workerUrl, ask } = flawed();
      const needs = await local.inspectModel({ ...local.smollm2_360m, weightsBaseUrl: '/models/-' });
      const engine = start({ workerUrl });
      const { end } = await read(engine.generate(user('word '.repeat(600)), { maxNewTokens: 20 }));
      equal(await engine.countTokens(user(`a${' word'.repeat(400_000)}`)), 400_031);
      const { bytes } = await ask('report');
      await engine.dispose();
      return { bytes, needs, tokens: end.promptTokens + end.outputTokens };
    });
    assert.equal(measured.needs.cached, cached);
    assertMemory(t, measured);
  }
});

test('after 20 rounds of create and dispose, the workers have ended and the memory has returned', async (t) => {
  const page = await pageFor(t, smollm2_135m);
  let started = 0;
  page.on('worker', () => started++);
  await page.evaluate(async () => {
    window.memories = [];
    WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
      construct(Memory, [limits]) {
        const memory = new Memory(limits);
        window.memories.push(new WeakRef(memory));
        return memory;
      },
    });
    // The app still holds its engines: that must not hold their models.
    window.engines = [];
    for (let round = 0; round < 20; round++) {
      const engine = start({ threads: 2 }, round % 2 ? 'createEngine' : 'createWorkerEngine');
      window.engines.push(engine);
      equal((await read(engine.generate(user('Hi'), { maxNewTokens: 1 }))).end.kind, 'usage');
      await engine.dispose();
    }
  });
  assert.ok(started >= 20);
  const devtools = await browser.newBrowserCDPSession();
  const workers = async () =>
    (await devtools.send('Target.getTargets')).targetInfos.filter(({ type }) => type === 'worker');
  await until(async () => (await workers()).length === 0, 'every worker ends');
  await page.evaluate(() => window.engines.push(start({ threads: 2 })));
  await until(async () => (await workers()).length === 1, 'a live worker is seen');
  assert.equal(await page.evaluate(() => window.memories.length), 10);
  const collected = async () => {
    await window.gc({ type: 'major', execution: 'async' });
    return window.memories.every((memory) => !memory.deref());
  };
  await until(() => page.evaluate(collected), 'every memory is collected');
});

const large = process.env.CI || existsSync(join(modelsDir, smollm2_1_7b.model.modelId, 'model.safetensors'));
const skip = !large && 'the 3.4 GB model is fetched only with CI=true';
test('SmolLM2-1.7B calls a tool, reads its result, and stays within its memory', { skip }, async (t) => {
  const page = await pageFor(t, smollm2_1_7b);
  const tool = (name, description, parameters) => ({
    type: 'function',
    function: { name, description, parameters },
  });
  const tools = [
    tool(
      'get_weather',
      'The weather in a city now.',
      object({ city: { type: 'string' }, unit: { enum: ['celsius', 'fahrenheit'] } }, ['city']),
    ),
    tool('add', 'The sum of two numbers.', object({ a: { type: 'number' }, b: { type: 'number' } })),
  ];
  const { weather, sum, reply, ...measured } = await page.evaluate(async (tools) => {
    const { workerUrl, ask } = flawed();
    const needs = await local.inspectModel({ ...local.smollm2_1_7b, weightsBaseUrl: '/models/-' });
    const client = local.createEngineModelClient(start({ workerUrl, cache: false }));
    const chat = (messages) => read(client.chat({ messages, tools, maxOutputTokens: 60 }));
    const question = user('What is the weather like in Lisbon?');
    const [sum, weather] = [await chat(user('Add 1234 and 4321.')), await chat(question)];
    const { kind, ...call } = weather.events[0];
    const result = {
      role: 'tool',
      toolCallId: call.id,
      name: call.name,
      resultJson: '{"degrees":23,"sky":"sunny"}',
    };
    const reply =
      kind === 'tool_call' && (await chat([...question, { role: 'assistant', toolCalls: [call] }, result]));
    // All three stay cached, each in the pages of 64 tokens that it does not share.
    const ownPages = ({ promptTokens, outputTokens, cachedTokens }) =>
      Math.ceil((promptTokens + outputTokens) / 64) - Math.floor(cachedTokens / 64);
    const pages = [sum, weather, reply].reduce((all, { end }) => all + (end ? ownPages(end.usage) : 0), 0);
    return { weather, sum, reply, needs, bytes: (await ask('report')).bytes, tokens: 64 * pages };
  }, tools);

  assert.deepEqual(
    [sum.events[0].name, sum.events[0].args, sum.end.finishReason],
    ['add', { a: 1234, b: 4321 }, 'tool_calls'],
    sum.text,
  );
  assert.deepEqual(
    [weather.events[0].name, weather.events[0].args.city, weather.text],
    ['get_weather', 'Lisbon', ''],
  );
  assert.match(reply.text, /23/, JSON.stringify(reply.events));
  assertMemory(t, measured);
});
