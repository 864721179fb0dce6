// What one user's stream suffers, and what the relay holds, while others misbehave.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startProcess, until } from '../../scripts/processes.ts';
import type { Running } from './contestants.ts';
import { read, startJob } from './readers.ts';
import type { Row } from './scenarios.ts';
import { now } from './source.ts';

const GAP_MS = 10;

/** `count` uploads stall at 7.5 MB, and then 8 large bodies of each shape come at once. */
export async function strain({ url, processes }: Running, count: number): Promise<Row> {
  const plan = { begin: now() + 200, gapMs: GAP_MS, count: 1e6 };
  let longestWait = 0;
  const reader = await read(await startJob(url, plan), (index) => {
    longestWait = Math.max(longestWait, now() - plan.begin - index * GAP_MS);
  });
  await sleep(1000);
  longestWait = 0;

  const program = ['--import', 'tsx', fileURLToPath(new URL('uploads.ts', import.meta.url)), url, `${count}`];
  const others = await startProcess(process.execPath, program, /Ready/);
  const outcomes = await until(() => others.output.match(/\{.*\}/)?.[0], 120_000);
  await sleep(3000);

  const peakKb = readFileSync(`/proc/${processes.at(-1)?.pid}/status`, 'utf8').match(/VmHWM:\s+(\d+)/)?.[1];
  reader.destroy();
  await others.kill();
  return {
    ...JSON.parse(outcomes ?? ''),
    'longest wait ms': Math.round(longestWait),
    'peak MB': Math.round(Number(peakKb) / 1024),
  };
}
