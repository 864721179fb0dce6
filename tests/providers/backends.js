// The two builds of the providers, behind one function: `chat(kind, options, request)`.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';
import { run, targetDir } from '../../scripts/shell.ts';
import { collect } from '../support/loopback.js';

export const HELLO = { messages: [{ role: 'user', text: 'hello' }] };

/** The factory that `inbrowser/providers/<kind>` exports. */
export async function factoryOf(kind) {
  const name = kind.replace(/-(.)/, (_, letter) => letter.toUpperCase());
  return (await import(`inbrowser/providers/${kind}`))[`${name}ModelClient`];
}

async function* wasm(kind, options, request) {
  yield* (await factoryOf(kind))(options).chat(request, new AbortController().signal);
}

const children = [];
after(() => {
  for (const child of children) child.stdin.end();
});

/** Leaving early drops the Rust stream and keeps the process, so that a leak would show. */
async function* native(kind, options, request) {
  const program = join(targetDir, 'debug', 'examples', 'chat');
  const child = spawn(program, { stdio: ['pipe', 'pipe', 'inherit'] });
  children.push(child);
  child.stdin.write(`${JSON.stringify([kind, options, request])}\n`);
  try {
    for await (const line of createInterface(child.stdout)) {
      if (!line) return;
      yield JSON.parse(line);
    }
  } finally {
    child.stdin.write('\n');
  }
}

run('cargo', ['build', '--quiet', '--package', 'inbrowser-providers', '--example', 'chat']);

/** `turn` is `chat` collected, and checked against the one rule. */
export const backends = Object.entries({ wasm, native }).map(([name, chat]) => ({
  name,
  chat,
  async turn(kind, options, request = HELLO) {
    const events = await collect(chat(kind, options, request));
    const endings = events.filter((event) => ['usage', 'error'].includes(event.kind));
    assert.deepEqual(endings, [events.at(-1)]);
    return events;
  },
}));
