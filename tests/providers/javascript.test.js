// What only the JavaScript face has: signals, loose input, and pages.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { claudeCliModelClient } from 'inbrowser/providers/claude-cli';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { until } from '../../scripts/processes.ts';
import { firstExample } from '../support/docs.js';
import { collect, serve } from '../support/loopback.js';
import { openPage, serveSite } from '../support/page.js';
import { claudeWire, standIn } from './stand-in.js';
import { chunk, DONE, framesOf, KEY, streaming, wires } from './wire.js';

const HELLO = { messages: [{ role: 'user', text: 'hello' }] };
const clientOf = (server) => openaiCompatModelClient({ model: 'm', baseUrl: server.url });
const codes = async (events) => (await collect(events)).map((event) => event.code);

test('an abort closes the upstream even while nobody reads, and ends the turn', async (t) => {
  const server = await serve(t, (response) => response.write(chunk({ content: 'a' }).repeat(3)));
  const program = standIn({
    stdout: claudeWire
      .frames({ texts: ['a', 'a'] })
      .slice(0, -1)
      .join(''),
    hang: true,
  });
  for (const [client, gone] of [
    [clientOf(server), () => server.requests[0].closed],
    [claudeCliModelClient({ model: 'opus', claudePath: program.claudePath }), program.gone],
  ]) {
    const controller = new AbortController();
    const events = client.chat(HELLO, controller.signal);
    await events.next();
    controller.abort();
    await until(gone);
    assert.deepEqual(await codes(events), ['aborted']);
  }
});

test('an abort while waiting for the headers closes the upstream', async (t) => {
  const controller = new AbortController();
  const server = await serve(t, () => controller.abort());
  assert.deepEqual(await codes(clientOf(server).chat(HELLO, controller.signal)), ['aborted']);
  await until(() => server.requests[0].closed);
});

test('a misspelt option or a setting that is no number sends nothing', async (t) => {
  const server = await serve(t, streaming(DONE));
  const misspelt = openaiCompatModelClient({ model: 'small', baseUrl: server.url, api_key: 'k' });
  assert.match((await collect(misspelt.chat(HELLO)))[0].message, /`api_key`.*`apiKey`/);
  const [event] = await collect(clientOf(server).chat({ ...HELLO, maxOutputTokens: Number.NaN }));
  assert.match(event.message, /`request.maxOutputTokens`.*NaN/);
  assert.deepEqual(server.requests, []);
});

test('an aborted signal and bad input send nothing, and the field is named', async (t) => {
  const server = await serve(t, streaming(DONE));
  assert.deepEqual(await codes(clientOf(server).chat(HELLO, AbortSignal.abort())), ['aborted']);
  const [event] = await collect(clientOf(server).chat({ messages: [{ role: 'robot' }] }));
  assert.match(event.message, /`request.messages\[0\].role`/);

  const deep = JSON.parse(`${'['.repeat(10_000)}${']'.repeat(10_000)}`);
  const circular = { ...HELLO };
  circular.self = circular;
  for (const request of [undefined, circular, { ...HELLO, responseFormat: { jsonSchema: deep } }]) {
    assert.deepEqual(await codes(clientOf(server).chat(request)), ['bad_request']);
  }
  assert.deepEqual(server.requests, []);
});

test('the request is taken at the call, with half an emoji mended', async (t) => {
  const server = await serve(t, streaming(DONE));
  const messages = [{ role: 'user', text: '👩👩'.slice(0, 3) }];
  const events = clientOf(server).chat({ messages, tools: undefined });
  messages.push({ role: 'assistant' });
  await collect(events);
  assert.deepEqual(server.requests[0].body.messages, [{ role: 'user', content: '👩\ufffd' }]);
});

test('a page calls every HTTP provider on another origin, and follows no redirect', async (t) => {
  const page = await openPage(t, (await serveSite(t)).url);
  const chatInPage = (kind, options) =>
    page.evaluate(
      async ([kind, options, request]) => {
        const [factory] = Object.values(await import(`/pkg/dist/${kind}.js`));
        return Array.fromAsync(factory(options).chat(request));
      },
      [kind, options, HELLO],
    );
  const crossOrigin = (answer) =>
    serve(t, (response, { method, headers }) => {
      response.setHeader('access-control-allow-origin', '*');
      response.setHeader('access-control-allow-headers', headers['access-control-request-headers'] ?? '');
      return method === 'OPTIONS' ? response.end() : answer(response);
    });

  for (const [kind, { model, usage }] of Object.entries(wires)) {
    const server = await crossOrigin(streaming(framesOf(kind, { texts: ['Hi'] })));
    assert.deepEqual(await chatInPage(kind, { model, apiKey: KEY, baseUrl: server.url }), [
      { kind: 'text', text: 'Hi' },
      { kind: 'usage', usage, finishReason: 'stop' },
    ]);
  }

  const moved = await crossOrigin((response) => response.writeHead(307, { location: '/there' }).end());
  assert.match((await chatInPage('gemini', { model: 'm', baseUrl: moved.url }))[0].message, /redirected/);
  assert.equal(moved.requests.filter(({ url }) => url === '/there').length, 0);
  assert.equal(
    (await chatInPage('claude-cli', { model: 'opus', claudePath: '/missing' }))[0].code,
    'unsupported',
  );
});

test('the documented example runs', async (t) => {
  const server = await serve(t, streaming(framesOf('openai-compat', { texts: ['Ok.'] })));
  const args = ['--input-type=module', '--eval', firstExample('providers.md')];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: { LLM_URL: server.url } });
  assert.equal(stdout, 'Ok.Ok.\n14 tokens\n');
});
