// A stand-in for the `claude` program. The real one is never run.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../scripts/processes.ts';
import { line } from './wire.js';

const PROGRAM = `
const fs = require('node:fs');
const script = require('./script.json');
const args = process.argv.slice(2);
const systemFile = args.find((arg) => arg.startsWith('--system-prompt-file=')).split('=')[1];
fs.writeFileSync(__dirname + '/run.json', JSON.stringify({
  args, env: process.env, pid: process.pid, cwd: process.cwd(), files: fs.readdirSync('.'),
  system: fs.readFileSync(systemFile, 'utf8'), stdin: script.deaf ? '' : fs.readFileSync(0, 'utf8'),
}));
process.on('SIGTERM', () => {});
process.stderr.write(script.stderr ?? '', () => process.stdout.write(script.stdout ?? ''));
process.exitCode = script.status;
if (script.hang) setTimeout(() => {}, 60000);
`;

/** A program that plays `{stdout, stderr, status, hang, deaf}`. `run()` tells how it was started. */
export function standIn(script) {
  const folder = tempFolder();
  const claudePath = join(folder, 'stand in.cjs');
  writeFileSync(claudePath, `#!${process.execPath}${PROGRAM}`, { mode: 0o755 });
  writeFileSync(join(folder, 'script.json'), JSON.stringify(script));
  const record = join(folder, 'run.json');
  const run = () => JSON.parse(readFileSync(record, 'utf8'));
  return { claudePath, run, started: () => existsSync(record), gone: () => hasEnded(run()) };
}

/** Whether the process is dead and its folder removed. */
function hasEnded({ pid, cwd }) {
  try {
    return !process.kill(pid, 0);
  } catch {
    return !existsSync(cwd);
  }
}

export const resultLine = (fields) =>
  line({ type: 'result', subtype: 'success', is_error: false, ...fields });

/** The program's output, in the form of `wires`. */
export const claudeWire = {
  usage: { promptTokens: 10, outputTokens: 7, cachedTokens: 4, reasoningTokens: 3, costUsd: 0.25 },
  frames({ texts = [], thinking, cut }) {
    const delta = (delta) =>
      line({ type: 'stream_event', event: { type: 'content_block_delta', index: 0, delta } });
    return [
      line({ type: 'system', subtype: 'init' }),
      ...(thinking ? [delta({ type: 'thinking_delta', thinking })] : []),
      ...texts.map((text) => delta({ type: 'text_delta', text })),
      line({ type: 'assistant', message: { content: [{ type: 'text', text: texts.join('') }] } }),
      line({ type: 'stream_event', event: { type: 'message_stop' } }),
      resultLine({
        result: texts.join(''),
        stop_reason: cut ? 'max_tokens' : 'end_turn',
        total_cost_usd: 0.25,
        usage: {
          input_tokens: 5,
          cache_read_input_tokens: 4,
          cache_creation_input_tokens: 1,
          output_tokens: 7,
        },
        modelUsage: { opus: { thinkingTokens: 3 } },
      }),
    ];
  },
  error: (result) => ({ is_error: true, result, api_error_status: 529 }),
  frame: resultLine,
};
