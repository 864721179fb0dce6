// One suite for every provider, natively and as wasm.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setImmediate as tick } from 'node:timers/promises';
import { freePort, until } from '../../scripts/processes.ts';
import { serve, textOf } from '../support/loopback.js';
import { backends, HELLO } from './backends.js';
import { claudeWire, standIn } from './stand-in.js';
import { CALLS, framesOf, KEY, optionsFor, streaming, WEATHER, wires, withResults } from './wire.js';

const TEXTS = ['你好 ', '👩‍👩‍👧 naïve', '\n\ndata: [DONE]\n'];
const text = (text) => ({ kind: 'text', text });

/** Each kind's `frames(reply)`, and `play(t, frames, hang)`, which stands in for its upstream. */
const upstreams = [
  ...Object.entries(wires).map(([kind, wire]) => ({
    ...wire,
    kind,
    frames: (reply) => framesOf(kind, reply),
    async play(t, frames, hang) {
      const server = await serve(t, hang ? (response) => response.write(frames.join('')) : streaming(frames));
      return { options: optionsFor(kind, server), gone: () => server.requests[0].closed };
    },
  })),
  ...['claude-cli', 'claude-code'].map((kind) => ({
    ...claudeWire,
    kind,
    play(_, frames, hang) {
      const { claudePath, gone } = standIn({ stdout: frames.join(''), hang });
      return { options: { model: 'opus', apiKey: KEY, claudePath }, gone };
    },
  })),
];

for (const { name, chat, turn } of backends) {
  for (const { kind, frames, usage, error, frame, play } of upstreams) {
    describe(`${kind}, ${name}`, () => {
      const played = async (t, sent, request) => turn(kind, (await play(t, sent)).options, request);
      const unfinished = frames({ texts: ['a'] }).slice(0, -1);

      test('streams thinking and text, then the usage', async (t) => {
        const events = await played(t, frames({ thinking: 'Let me see', texts: TEXTS }));
        assert.equal(textOf(events, 'thinking'), 'Let me see');
        assert.deepEqual(events.slice(-4), [
          ...TEXTS.map(text),
          { kind: 'usage', usage, finishReason: 'stop' },
        ]);
      });

      test('a cut-off answer ends with `length`', async (t) => {
        const events = await played(t, frames({ texts: ['a'], cut: true }));
        assert.equal(events.at(-1).finishReason, 'length');
      });

      test('a stream without its end marker is an error', async (t) => {
        const [first, last] = await played(t, unfinished);
        assert.deepEqual([first, last.kind], [text('a'), 'error']);
      });

      test('an error inside the stream keeps its words and loses the key', async (t) => {
        const [first, last] = await played(t, [...unfinished, frame(error(`Overloaded for ${KEY}`))]);
        assert.deepEqual([first, last.code], [text('a'), 'upstream_failed']);
        assert.match(last.message, /Overloaded for \[redacted\]/);
      });

      test('leaving the loop stops the upstream', async (t) => {
        const { options, gone } = await play(t, unfinished, true);
        for await (const event of chat(kind, options, HELLO)) {
          assert.deepEqual([event, gone()], [text('a'), false]);
          break;
        }
        await until(gone);
      });

      test('no messages, or a setting out of range, is refused by name', async (t) => {
        const { options } = await play(t, unfinished);
        for (const [field, value] of Object.entries({
          messages: [],
          temperature: -1,
          topP: 2,
          repetitionPenalty: 0,
          maxOutputTokens: 0,
        })) {
          const [{ code, message }] = await turn(kind, options, { ...HELLO, [field]: value });
          assert.deepEqual([code, message.includes(`\`${field}\``)], ['bad_request', true], message);
        }
      });

      if (!(kind in wires)) return;

      test('single bytes, CRLF and a BOM change nothing', async (t) => {
        const sent = frames({ texts: TEXTS });
        const server = await serve(t, async (response) => {
          for (const byte of Buffer.from(`\ufeff${sent.join('').replaceAll('\n', '\r\n')}`)) {
            response.write(Buffer.of(byte));
            await tick();
          }
          response.end();
        });
        assert.deepEqual(await turn(kind, optionsFor(kind, server)), await played(t, sent));
      });

      test('parallel calls arrive whole, and their signature goes back', async (t) => {
        const server = await serve(t, streaming(frames({ thinking: 'Two cities', calls: CALLS })));
        const events = await turn(kind, optionsFor(kind, server), { ...HELLO, tools: [WEATHER] });
        const calls = events.filter((event) => event.kind === 'tool_call');
        assert.deepEqual(
          calls.map(({ id, name, args }) => ({ id, name, args })),
          CALLS,
        );
        assert.equal(events.at(-1).finishReason, 'tool_calls');

        const messages = withResults(HELLO.messages, events);
        await turn(kind, optionsFor(kind, server), { messages, tools: [WEATHER] });
        const signs = !['openai-compat', 'ollama'].includes(kind);
        assert.equal(JSON.stringify(server.requests[1].body).includes('"SIGNED"'), signs);
      });

      test("another provider's signature is never sent", async (t) => {
        const server = await serve(t, streaming(frames({})));
        const foreign = { kind: 'tool_call', ...CALLS[0], signature: 'other.1:["SIGNED"]' };
        await turn(kind, optionsFor(kind, server), { messages: withResults(HELLO.messages, [foreign]) });
        assert.doesNotMatch(JSON.stringify(server.requests[0].body), /SIGNED/);
      });

      test('no call comes out of a turn that was cut off or never ended', async (t) => {
        for (const sent of [frames({ calls: CALLS, cut: true }), frames({ calls: CALLS }).slice(0, -1)]) {
          assert.deepEqual(
            (await played(t, sent)).map((event) => event.code),
            ['incomplete'],
          );
        }
      });

      test('a stream that closes inside a frame is incomplete', async (t) => {
        const events = await played(t, [
          frames({ texts: ['a'] })
            .join('')
            .slice(0, -20),
        ]);
        assert.equal(events.at(-1).code, 'incomplete');
      });

      test('only what the caller set is sent', async (t) => {
        const server = await serve(t, streaming(frames({})));
        await turn(kind, optionsFor(kind, server), { ...HELLO, tools: [WEATHER], toolUseEnabled: false });
        assert.doesNotMatch(
          JSON.stringify(server.requests[0].body),
          /null|temperature|top|seed|penalty|require_|think|reason|weather/,
        );
      });

      test('statuses get their code, and passing ones their wait', async (t) => {
        const cases = [
          [400, 'bad_request', false],
          [401, 'bad_api_key', false],
          [404, 'not_found', false],
          [429, 'rate_limited', true, 2000],
          [529, 'upstream_failed', true, 2000],
        ];
        const server = await serve(t, (response, _, n) =>
          response.writeHead(cases[n][0], { 'retry-after': '2' }).end(JSON.stringify(error(`No, ${KEY}`))),
        );
        for (const [status, ...expected] of cases) {
          const [{ code, retryable, retryAfterMs, message }] = await turn(kind, optionsFor(kind, server));
          assert.deepEqual([code, retryable, retryAfterMs].slice(0, expected.length), expected);
          assert.ok(message.includes(`${status}: No, [redacted]`), message);
        }
      });

      test('a redirect is not followed', async (t) => {
        const server = await serve(t, (response) => response.writeHead(307, { location: '/there' }).end());
        const [event] = await turn(kind, optionsFor(kind, server));
        assert.deepEqual([event.code, server.requests.length], ['bad_response', 1]);
      });

      test('a web page, a closed port, a bad URL and a bad key are each named', async (t) => {
        const server = await serve(t, (response) => response.end('<!doctype html>\n<p>Sign in</p>\n'));
        const codeWith = async (options) => (await turn(kind, optionsFor(kind, server, options)))[0].code;
        assert.equal(await codeWith({}), 'bad_response');
        assert.equal(await codeWith({ baseUrl: `http://127.0.0.1:${await freePort()}` }), 'unreachable');
        assert.equal(await codeWith({ baseUrl: 'not a url' }), 'bad_request');
        assert.equal(await codeWith({ apiKey: 'key\r\nx-injected: 1' }), 'bad_request');
        assert.equal(server.requests.length, 1);
      });
    });
  }
}
