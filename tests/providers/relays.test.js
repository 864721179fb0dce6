// Every provider behind each relay, read by the resumable client.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { withFallback, withRetry } from 'inbrowser';
import { createResumableClient } from 'inbrowser/client';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { freePort, startProcess, tempFolder } from '../../scripts/processes.ts';
import { collect, serve } from '../support/loopback.js';
import { relayBinary } from '../support/relay.js';
import { factoryOf, HELLO } from './backends.js';
import { claudeWire, standIn } from './stand-in.js';
import { framesOf, streaming, wires } from './wire.js';

const REPLY = { texts: ['Hi'] };

/** Each takes the options of every kind, and gives the options of a client. */
const relays = {
  async js(t, upstreams) {
    const providers = {};
    for (const [kind, options] of upstreams) {
      const factory = await factoryOf(kind);
      providers[kind] = { factory: (asked) => factory({ ...asked, ...options }), keyless: true };
    }
    const relay = createRelay({ store: createMemoryJobStore(), providers, allowAnonymous: true });
    t.after(() => relay.stop());
    const fetchImpl = (url, init) => relay.fetch(new Request(url, init));
    return { startUrl: 'http://localhost/api/inference/job', fetchImpl };
  },

  async native(t, upstreams) {
    const [config, listen] = [join(tempFolder(), 'relay.toml'), `127.0.0.1:${await freePort()}`];
    const tables = upstreams.map(([kind, { baseUrl, claudePath }]) => {
      const place = baseUrl ? `base_url = "${baseUrl}"\nkeyless = true` : `claude_path = "${claudePath}"`;
      return `[providers.${kind}]\nkind = "${kind}"\n${place}`;
    });
    writeFileSync(
      config,
      [`listen = "${listen}"`, 'store = "memory"', 'allow_anonymous = true', ...tables].join('\n'),
    );
    const relay = await startProcess(relayBinary(), ['--config', config], /Listening on/);
    t.after(() => relay.kill());
    return { startUrl: `http://${listen}/api/inference/job` };
  },
};

for (const [name, start] of Object.entries(relays)) {
  test(`the ${name} relay serves every provider`, async (t) => {
    const { claudePath } = standIn({ stdout: claudeWire.frames(REPLY).join('') });
    const upstreams = ['claude-cli', 'claude-code'].map((kind) => [kind, { claudePath }]);
    for (const kind of Object.keys(wires)) {
      upstreams.push([kind, { baseUrl: (await serve(t, streaming(framesOf(kind, REPLY)))).url }]);
    }
    const client = createResumableClient(await start(t, upstreams));
    for (const [provider] of upstreams) {
      assert.deepEqual(await collect(client.stream({ ...HELLO, provider, model: 'm' })), [
        { kind: 'text', text: 'Hi' },
        { kind: 'usage', usage: (wires[provider] ?? claudeWire).usage, finishReason: 'stop' },
      ]);
    }
  });

  test(`the ${name} relay passes \`seed\` and \`repetitionPenalty\` on, or their refusal back`, async (t) => {
    const servers = {};
    for (const kind of Object.keys(wires)) servers[kind] = await serve(t, streaming(framesOf(kind, REPLY)));
    const upstreams = Object.entries(servers).map(([kind, { url }]) => [kind, { baseUrl: url }]);
    const client = createResumableClient(await start(t, upstreams));
    const ask = (provider, fields) =>
      collect(client.stream({ ...HELLO, provider, model: 'm', overflow: 'trim', ...fields }));

    const both = { seed: 7, repetitionPenalty: 1.25 };
    for (const [kind, fields, expected] of [
      ['openai-compat', both, { seed: 7, repetition_penalty: 1.25, repeat_penalty: 1.25 }],
      ['openrouter', both, { seed: 7, repetition_penalty: 1.25, provider: { require_parameters: true } }],
      ['ollama', both, { options: { seed: 7, repeat_penalty: 1.25 } }],
      ['gemini', { seed: 0 }, { generationConfig: { seed: 0 } }],
    ]) {
      await ask(kind, {});
      await ask(kind, fields);
      const [plain, sampled] = servers[kind].requests.map(({ body }) => body);
      assert.deepEqual(sampled, { ...plain, ...expected });
    }
    const [{ code, message }] = await ask('anthropic', both);
    assert.deepEqual([code, /`seed`/.test(message)], ['unsupported', true], message);
    assert.match((await ask('ollama', { presencePenalty: 1 }))[0].message, /`presencePenalty`/);
  });
}

test('a subscription serves no anonymous caller, however it is wrapped', async (t) => {
  const { claudePath } = standIn({ stdout: claudeWire.frames(REPLY).join('') });
  const offline = {
    async *chat() {
      yield { kind: 'error', code: 'unreachable', message: 'No' };
    },
  };
  const wrappers = [
    (client) => client,
    withRetry,
    (client) => withFallback(client, offline),
    (client) => withFallback(offline, client),
  ];
  for (const factory of await Promise.all(['claude-cli', 'claude-code'].map(factoryOf))) {
    for (const wrap of wrappers) {
      const firstEvent = async (guard) => {
        const providers = { claude: (asked) => wrap(factory({ ...asked, claudePath })) };
        const relay = createRelay({ store: createMemoryJobStore(), providers, logger: {}, ...guard });
        t.after(() => relay.stop());
        const fetchImpl = (url, init) => relay.fetch(new Request(url, init));
        const client = createResumableClient({ startUrl: 'http://localhost/api/inference/job', fetchImpl });
        return (await collect(client.stream({ ...HELLO, provider: 'claude', model: 'm', apiKey: 'x' })))[0];
      };
      assert.match((await firstEvent({})).message, /`authorize`/);
      assert.equal((await firstEvent({ authorize: () => 'ada' })).text, 'Hi');
      assert.equal((await firstEvent({ allowAnonymous: true })).text, 'Hi');
    }
  }
});
