// The real `useChat`, in React's strict mode, in Chromium, against a real relay.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { build } from 'esbuild';
import { root } from '../../scripts/shell.ts';
import { startNetwork, useRelay } from '../client/network.js';
import { firstExample } from '../support/docs.js';
import { openPage } from '../support/page.js';

/** Each major version's packages. */
const VERSIONS = { 6: {}, 7: { ai: 'ai-7', '@ai-sdk/react': 'ai-7-react' } };

/** A chat with a tool, which shows its state as `window.chat`. `?direct` makes it use a plain ModelClient. */
const TOOL_CHAT = `
  import { useChat } from '@ai-sdk/react';
  import { lastAssistantMessageIsCompleteWithToolCalls as sendAutomaticallyWhen } from 'ai';
  import { createChatTransport } from 'inbrowser/ai-sdk';
  import { createRelayModelClient, createResumableClient } from 'inbrowser/client';

  const relay = createResumableClient({ startUrl: '/api/inference/job' });
  const target = { provider: 'mock', model: 'small' };
  const tools = [{ type: 'function', function: { name: 'now', description: 'The time', parameters: {} } }];
  const options = { system: 'Be brief.', tools, messageMetadata: (ending) => ending.usage };

  function Chat() {
    const chat = useChat({
      id: 'main',
      resume: true,
      sendAutomaticallyWhen,
      messages: JSON.parse(sessionStorage.chat ?? '[]'),
      transport: location.search
        ? createChatTransport(createRelayModelClient(relay, target), options)
        : createChatTransport(relay, { ...target, ...options }),
      onToolCall({ toolCall: { toolName, toolCallId } }) {
        sessionStorage.runs = Number(sessionStorage.runs ?? 0) + 1;
        chat.addToolOutput({ tool: toolName, toolCallId, output: { hour: 12 } });
      },
    });
    sessionStorage.chat = JSON.stringify(chat.messages);
    window.chat = chat;
    return chat.messages.at(-1)?.parts.map((part) => part.text).join('');
  }`;

const MOUNT = `
  import { StrictMode } from 'react';
  import { createRoot } from 'react-dom/client';
  createRoot(document.querySelector('main')).render(<StrictMode><Chat /></StrictMode>);`;

const delta = (call, delta) => {
  if (!call.response.headersSent) call.response.writeHead(200);
  call.response.write(`data: ${JSON.stringify({ choices: [{ delta }] })}\n\n`);
};

for (const [version, alias] of Object.entries(VERSIONS)) {
  describe(`ai ${version}`, () => {
    const running = useRelay('js');

    async function openApp(t, source, query = '', fault) {
      const stdin = { contents: source + MOUNT, loader: 'jsx', resolveDir: root };
      const options = { bundle: true, write: false, format: 'esm', jsx: 'automatic', absWorkingDir: root };
      const { outputFiles } = await build({ ...options, stdin, alias });
      // The bundle finds the wasm at ../wasm, as it would beside the package's own files.
      const files = {
        '/': '<main></main><script type="module" src="/pkg/dist/app.js"></script>',
        '/pkg/dist/app.js': outputFiles[0].text,
      };
      const network = await startNetwork(t, running.relay, fault, files);
      const page = await openPage(t, `${network.url}/${query}`);
      return { page, seen: network.seen, shows: (text) => page.getByText(text, { exact: true }).waitFor() };
    }

    /** The upstream call that `action` leads to. */
    const callAfter = async (action) => (await Promise.all([running.upstream.nextCall(), action()]))[0];
    const ask = (page) =>
      callAfter(() =>
        page
          .getByLabel('Message')
          .fill('{}')
          .then(() => page.keyboard.press('Enter')),
      );
    const send = (page) =>
      callAfter(() => page.waitForFunction(`window.chat?.sendMessage({ text: '{}' }) && true`));
    const settled = (page) =>
      page.waitForFunction(`chat.status === 'ready' && chat.messages.at(-1).metadata`);

    test('the documented chat resumes after each reload, with no doubled text', async (t) => {
      const { page, shows, seen } = await openApp(t, firstExample('ai-sdk.md'));
      const call = await ask(page);
      let answer = '';
      for (const word of ['One', ' two', ' three']) {
        call.send(word);
        answer += word;
        await shows(answer);
        await page.reload();
      }
      call.send('.');
      call.finish();
      await shows('One two three.');
      assert.deepEqual(await page.locator('p').allTextContents(), ['{}', 'One two three.']);
      await page.waitForFunction('sessionStorage.length === 1');
      assert.deepEqual([seen('POST').length, seen('DELETE').length], [1, 0]);
    });

    test('Stop closes the upstream, after a reload too, and a failure is shown', async (t) => {
      const { page, shows } = await openApp(t, firstExample('ai-sdk.md'));
      for (const reloads of [false, true]) {
        const call = await ask(page);
        call.send(`Reloads: ${reloads}`);
        await shows(`Reloads: ${reloads}`);
        if (reloads) await page.reload();
        call.send('!');
        await shows(`Reloads: ${reloads}!`);
        assert.ok(await page.getByText('Send').isDisabled());
        await page.getByText('Stop').click();
        await call.closed;
      }
      await page.waitForFunction(`Object.keys(sessionStorage).join() === 'chat'`);
      (await ask(page)).response.writeHead(400).end('{"error":"No such model"}');
      assert.match(await page.getByRole('alert').textContent(), /No such model/);
    });

    for (const query of ['', '?direct']) {
      test(`reasoning and a tool loop, through ${query ? 'a ModelClient' : 'a relay and a reload'}`, async (t) => {
        const { page, shows } = await openApp(t, TOOL_CHAT, query);
        const first = await send(page);
        delta(first, { reasoning: 'Hm. ' });
        first.send('Checking. ');
        delta(first, {
          tool_calls: [{ index: 0, id: 'c1', function: { name: 'now', arguments: '{"tz":1}' } }],
        });
        const second = await callAfter(first.finish);
        assert.deepEqual(second.body.messages, [
          { role: 'system', content: 'Be brief.' },
          { role: 'user', content: '{}' },
          {
            role: 'assistant',
            content: 'Checking. ',
            tool_calls: [{ id: 'c1', type: 'function', function: { name: 'now', arguments: '{"tz":1}' } }],
          },
          { role: 'tool', content: '{"hour":12}', tool_call_id: 'c1' },
        ]);

        second.send('It is');
        await shows('Hm. Checking. It is');
        if (!query) await page.reload();
        second.send(' noon.');
        second.finish();
        await shows('Hm. Checking. It is noon.');
        await settled(page);
        const [, { parts, metadata }, ...more] = await page.evaluate('chat.messages');
        assert.deepEqual(
          parts.map((part) => [part.type, part.text ?? part.output, Boolean(part.providerExecuted)]),
          [
            ['step-start'],
            ['reasoning', 'Hm. '],
            ['text', 'Checking. '],
            ['tool-now', { hour: 12 }],
            ['step-start'],
            ['text', 'It is noon.'],
          ].map(([type, value]) => [type, value, false]),
        );
        assert.deepEqual([metadata, more], [{ promptTokens: 5, outputTokens: 1 }, []]);
        assert.equal(await page.evaluate('sessionStorage.runs'), '1');
      });
    }

    test('a failure has its code, and the text before it stays', async (t) => {
      const { page, shows } = await openApp(t, TOOL_CHAT);
      const call = await send(page);
      for (const word of ['All', ' of', ' this']) call.send(word);
      call.response.end();
      await page.waitForFunction(`chat.status === 'error'`);
      assert.equal(await page.evaluate('chat.error.code'), 'incomplete');
      await shows('All of this');
    });

    test('Stop reaches a ModelClient', async (t) => {
      const { page } = await openApp(t, TOOL_CHAT, '?direct');
      const call = await send(page);
      await page.evaluate('chat.stop()');
      await call.closed;
      await page.waitForFunction(`chat.status === 'ready' && !chat.error`);
    });

    test('a reload before the start is answered finds the same job', async (t) => {
      let reloaded = false;
      const lose = ({ method }) => ({ lose: method === 'POST' && !reloaded });
      const { page, shows } = await openApp(t, TOOL_CHAT, '', lose);
      const call = await send(page);
      const calls = running.upstream.calls.length;
      await page.reload();
      reloaded = true;
      call.send('Found');
      call.finish();
      await shows('Found');
      assert.equal(running.upstream.calls.length, calls);
    });

    test('a Stop that has not reached the relay is sent by the next page', async (t) => {
      let away = true;
      const { page, shows } = await openApp(
        t,
        TOOL_CHAT,
        '',
        ({ method }) => away && method === 'DELETE' && { status: 502 },
      );
      const call = await send(page);
      call.send('a');
      await shows('a');
      await page.evaluate('chat.stop()');
      await page.waitForFunction(`chat.status === 'ready'`);
      const next = await send(page);
      next.send('b');
      await shows('b');
      await page.reload();
      next.send('c');
      await shows('bc');
      away = false;
      await call.closed;
      assert.ok(!next.response.destroyed);
      next.finish();
    });

    test('resuming twice does not cancel the job', async (t) => {
      const { page, shows, seen } = await openApp(t, TOOL_CHAT);
      const call = await send(page);
      call.send('a');
      await shows('a');
      await page.reload();
      call.send('b');
      await shows('ab');
      await page.evaluate('void chat.resumeStream()');
      call.send('c');
      call.finish();
      await settled(page);
      await shows('abc');
      assert.deepEqual(seen('DELETE'), []);
    });
  });
}
