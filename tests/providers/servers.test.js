// Real servers, running SmolLM2-135M.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { toGguf } from '../../scripts/gguf.ts';
import { freePort, startProcess, tempFolder, until } from '../../scripts/processes.ts';
import { textOf } from '../support/loopback.js';
import { needProgram } from '../support/programs.js';
import { backends } from './backends.js';

const MODEL = {
  modelId: 'HuggingFaceTB/SmolLM2-135M-Instruct',
  revision: '12fd25f77366fa6b3b4b768ec3050bf629380bac',
};
const KEY = 'a-key-for-this-test';

/** Runs a server for the current suite. `command(port, gguf)` gives its arguments and environment. */
function useServer(path, readyPath, command) {
  const server = {};
  before(async () => {
    const [port, gguf] = [await freePort(), await toGguf(MODEL, 'q8_0')];
    const home = tempFolder();
    const { args, env } = command(port, gguf);
    const { kill } = await startProcess(path, args, /listening on/i, { env: { HOME: home, ...env } });
    Object.assign(server, { url: `http://127.0.0.1:${port}`, gguf, home, kill });
    await until(async () => (await fetch(server.url + readyPath)).ok, 120_000);
  });
  after(() => server.kill('SIGTERM'));
  return server;
}

function answersLikeAModel(kind, options) {
  for (const { name, turn } of backends) {
    const ask = (text, request) =>
      turn(kind, options(), {
        messages: [{ role: 'user', text }],
        temperature: 0,
        maxOutputTokens: 40,
        ...request,
      });
    const CAPITAL = 'What is the capital of France? Answer in one sentence.';

    test(`${kind}, ${name}: answers, and counts its tokens`, async () => {
      const events = await ask(CAPITAL);
      const { usage, finishReason } = events.at(-1);
      assert.match(textOf(events), /Paris/);
      assert.equal(finishReason, 'stop');
      assert.ok(usage.promptTokens > 12 && usage.outputTokens >= events.length - 1);
    });

    test(`${kind}, ${name}: obeys a token limit and a stop string`, async () => {
      const { usage, finishReason } = (await ask(CAPITAL, { maxOutputTokens: 3 })).at(-1);
      assert.deepEqual([usage.outputTokens, finishReason], [3, 'length']);
      assert.match(textOf(await ask(CAPITAL, { stop: ['Paris'] })), /^The capital of France is ?$/);
    });

    test(`${kind}, ${name}: a prompt that is too long is refused, not trimmed`, async () => {
      const [event] = await ask('word '.repeat(2000));
      assert.equal(event.code, 'context_overflow', event.message);
    });

    if (kind === 'anthropic') continue;
    test(`${kind}, ${name}: obeys \`seed\` and \`repetitionPenalty\``, async () => {
      const say = async (request) =>
        textOf(await ask('Tell me a story about a story.', { maxOutputTokens: 16, ...request }));
      const seeded = (seed) => say({ temperature: 1.5, seed });
      // These servers round differently once they have cached the prompt.
      await say({});
      const first = await seeded(1);
      assert.equal(await seeded(1), first);
      assert.notEqual(await seeded(2), first);
      assert.notEqual(await say({ repetitionPenalty: 5 }), await say({ repetitionPenalty: 1 }));
    });

    test(`${kind}, ${name}: follows a JSON Schema`, async () => {
      const properties = { city: { enum: ['Paris'] } };
      const jsonSchema = { type: 'object', properties, required: ['city'], additionalProperties: false };
      assert.deepEqual(JSON.parse(textOf(await ask(CAPITAL, { responseFormat: { jsonSchema } }))), {
        city: 'Paris',
      });
    });
  }
}

const llama = needProgram('llama-server');
describe('llama-server', { skip: llama.skip }, () => {
  const server = useServer(llama.path, '/health', (port, gguf) => ({
    args: [
      '--model',
      gguf,
      '--host',
      '127.0.0.1',
      '--port',
      port,
      '--ctx-size',
      512,
      '--threads',
      1,
      '--api-key',
      KEY,
    ],
  }));
  answersLikeAModel('openai-compat', () => ({ model: 'small', apiKey: KEY, baseUrl: `${server.url}/v1` }));
  // It imitates Anthropic's API too.
  answersLikeAModel('anthropic', () => ({ model: 'small', apiKey: KEY, baseUrl: server.url }));

  test('a wrong key is named', async () => {
    const [event] = await backends[0].turn('openai-compat', {
      model: 'small',
      apiKey: 'wrong',
      baseUrl: `${server.url}/v1`,
    });
    assert.equal(event.code, 'bad_api_key');
  });
});

const ollama = needProgram('ollama');
describe('ollama', { skip: ollama.skip }, () => {
  const server = useServer(ollama.path, '/api/version', (port) => ({
    args: ['serve'],
    env: { OLLAMA_HOST: `127.0.0.1:${port}`, OLLAMA_NO_CLOUD: '1' },
  }));
  before(async () => {
    const modelfile = join(server.home, 'Modelfile');
    writeFileSync(modelfile, `FROM ${server.gguf}\nPARAMETER num_ctx 512\nPARAMETER num_thread 1\n`);
    const env = { HOME: server.home, OLLAMA_HOST: server.url };
    await promisify(execFile)(ollama.path, ['create', 'small', '--file', modelfile], { env });
  });
  answersLikeAModel('ollama', () => ({ model: 'small', apiKey: server.url }));

  test('an unknown model is named', async () => {
    const [event] = await backends[0].turn('ollama', { model: 'absent', apiKey: server.url });
    assert.deepEqual([event.code, /absent/.test(event.message)], ['not_found', true]);
  });
});
