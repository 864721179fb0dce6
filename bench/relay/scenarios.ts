// What is measured. Each scenario gives one row of a table.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { megabytes, type Server } from '../../scripts/processes.ts';
import type { Running } from './contestants.ts';
import { inLanes, read, readAll, startJob } from './readers.ts';
import { now } from './source.ts';

export type Row = Record<string, string | number>;

const GAP_MS = 20;
const WARM_UP_MS = 2000;
const WINDOW_MS = 4000;

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const round = (value: number): number => Number(value.toPrecision(3));
const memory = ({ processes }: Running): number => round(sum(processes.map(megabytes)));

/** User and system time of all threads. Linux counts it in hundredths of a second. */
function cpuMs({ pid }: Server): number {
  return 10 * sum(readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15).map(Number));
}

/** `jobs` jobs of 50 events a second, evenly out of step, with a reader each. */
export async function load(running: Running, jobs: number): Promise<Row> {
  const begin = now() + 500 + jobs * 1.2;
  let delays: number[] | undefined;
  const sockets = await inLanes(jobs, 16, async (job) => {
    const plan = { begin: begin + (job * GAP_MS) / jobs, gapMs: GAP_MS, count: 1e6 };
    return read(await startJob(running.url, plan), (index) =>
      delays?.push(now() - plan.begin - index * GAP_MS),
    );
  });
  await sleep(Math.max(0, begin - now()) + WARM_UP_MS);

  const [opened, cpuBefore] = [now(), sum(running.processes.map(cpuMs))];
  delays = [];
  await sleep(WINDOW_MS);
  const [seconds, cpu] = [(now() - opened) / 1000, sum(running.processes.map(cpuMs)) - cpuBefore];
  const [sorted, used] = [Float64Array.from(delays).sort(), memory(running)];
  for (const socket of sockets) socket.resetAndDestroy();
  const percentile = (share: number): number => round(sorted[Math.floor(sorted.length * share)] ?? NaN);
  return {
    'events/s': round(sorted.length / seconds),
    'CPU µs an event': round((cpu * 1000) / sorted.length),
    'p50 ms': percentile(0.5),
    'p99 ms': percentile(0.99),
    MB: used,
  };
}

/** One job whose `count` events are all due at once, read live and then again. The best of three. */
export async function length(running: Running, count: number): Promise<Row> {
  let [live, replayed] = [Infinity, Infinity];
  for (let round = 0; round < 3; round++) {
    const began = now();
    const url = await startJob(running.url, { begin: began, gapMs: 0, count });
    await readAll(url, count);
    const ended = now();
    await readAll(url, count);
    [live, replayed] = [Math.min(live, ended - began), Math.min(replayed, now() - ended)];
  }
  return { 'live ms': round(live), 'replayed ms': round(replayed) };
}

/** 10,000 readers, spread over `jobs` jobs that have gone quiet after one event. */
export async function idle(running: Running, jobs: number): Promise<Row> {
  const urls = await inLanes(jobs, 16, () => startJob(running.url, { begin: now(), gapMs: 1e6, count: 2 }));
  const sockets = await inLanes(10_000, 16, (reader) => read(urls[reader % jobs] as URL, () => {}));
  // Long enough for every reader's first ping.
  await sleep(16_000);
  const row = { readers: sockets.filter((socket) => !socket.destroyed).length, MB: memory(running) };
  for (const socket of sockets) socket.resetAndDestroy();
  return row;
}

/** 20 one-second jobs at a time, for `minutes`. Memory and disk are noted every minute. */
export async function soak(running: Running, minutes: number): Promise<Row> {
  const [used, disk]: [number[], number[]] = [[], []];
  let jobs = 0;
  const working = inLanes(20, 20, async (lane) => {
    for (await sleep(lane * 50); used.length < minutes; jobs++) {
      await readAll(await startJob(running.url, { begin: now(), gapMs: GAP_MS, count: 50 }), 50);
    }
  });
  while (used.length < minutes) {
    await sleep(60_000);
    used.push(memory(running));
    const files = readdirSync(running.folder).map((file) => statSync(join(running.folder, file)).size);
    disk.push(round(Math.floor(sum(files) / 2 ** 10) / 2 ** 10));
  }
  await working;
  return { 'jobs run': jobs, 'MB, by the minute': used.join(' '), 'MB on disk': disk.join(' ') };
}
