// `npm run bench -- [ROWS…] [flags]`. docs/performance.md has the rows, the flags and the method.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { root, targetDir } from '../../scripts/shell.ts';
import { Arena } from './arena.ts';
import { baseline } from './baseline.ts';
import { batch } from './batch.ts';
import { ceiling } from './ceiling.ts';
import { chart } from './chart.ts';
import { nameOf } from './contestants.ts';
import { decoding, drafting } from './features.ts';
import { fillIn } from './markdown.ts';
import { installPeers } from './prepare.ts';
import { priority } from './priority.ts';
import { quality } from './quality.ts';
import { reload } from './reload.ts';
import { report } from './report.ts';
import { Samples } from './samples.ts';
import { type Bench, longest, sizes, speed } from './speed.ts';
import { start } from './start.ts';

const TIMED = { speed, batch, priority, reload, ceiling, drafting, decoding, start, sizes, longest };
const ROWS: Record<string, (bench: Bench) => Promise<void>> = { ...TIMED, quality, baseline };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: 'string', default: '' },
    model: { type: 'string', default: '360M' },
    lengths: { type: 'string', default: '40,512,2048' },
    rounds: { type: 'string', default: '3' },
    thorough: { type: 'boolean', default: false },
    weights: { type: 'string' },
    baseline: { type: 'string' },
    from: { type: 'string', multiple: true },
    write: { type: 'boolean' },
  },
});
const size = values.model;
if (size !== '135M' && size !== '360M') throw new Error('--model is 135M or 360M.');

function positive(flag: string, text: string): number {
  if (!(Number(text) > 0)) throw new Error(`--${flag} takes positive numbers, not "${text}".`);
  return Number(text);
}

const rows = (positionals.length > 0 ? positionals : Object.keys(TIMED)).map((name) => {
  const row = ROWS[name];
  if (!row) throw new Error(`There is no row "${name}". Choose from: ${Object.keys(ROWS).join(', ')}.`);
  return row;
});
if (rows.includes(baseline) && !(values.baseline && existsSync(join(values.baseline, 'pkg/dist/local.js')))) {
  throw new Error('The row "baseline" needs --baseline DIR, where DIR is a checkout that has been built.');
}
const only = new RegExp(values.only);
const settings: Omit<Bench, 'arena' | 'samples'> = {
  size,
  rounds: positive('rounds', values.rounds),
  thorough: values.thorough,
  lengths: values.lengths
    .split(',')
    .map((length) => positive('lengths', length))
    .sort((a, b) => a - b),
  selected: (who) => only.test(nameOf(who)),
};

async function measure(): Promise<Samples> {
  installPeers();
  const [arena, samples] = [new Arena(values.weights && resolve(values.weights)), new Samples()];
  try {
    console.log(
      `Chromium ${await arena.start(values.baseline)} on ${cpus().length} cores of ${cpus()[0]?.model}`,
    );
    for (const row of rows) await row({ ...settings, arena, samples });
  } finally {
    const path = join(targetDir, `bench-${Date.now()}.json`);
    mkdirSync(targetDir, { recursive: true });
    writeFileSync(path, JSON.stringify(samples.figures));
    console.error(`The samples are in ${path}`);
    await arena.close();
  }
  return samples;
}

const saved = values.from?.map((path) => JSON.parse(readFileSync(path, 'utf8')));
const samples = saved ? new Samples(Object.assign({}, ...saved)) : await measure();
const tables = report(samples, size);
for (const table of Object.values(tables).filter(Boolean)) console.log(`\n${table}`);
if (values.write) {
  const page = join(root, 'docs', 'performance.md');
  writeFileSync(page, fillIn(readFileSync(page, 'utf8'), tables));
  if (tables.targets) writeFileSync(join(root, 'docs', 'performance.svg'), chart(samples, size));
}
