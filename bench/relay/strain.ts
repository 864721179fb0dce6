// What one user's stream suffers, and what the relay holds, while others misbehave.
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Running } from './contestants.ts';
import { read, startJob } from './readers.ts';
import type { Row } from './scenarios.ts';
import { now } from './source.ts';

const GAP_MS = 10;
const AT_ONCE = 8;
const HEADERS = { 'content-type': 'application/json' };

/** Tool arguments of about 7 MB each. The second has as many values as a body may. */
const SHAPES: Record<string, () => unknown> = {
  '900,000 objects': () => Array(900_000).fill({ a: 1 }),
  '49,000 objects and text': () => [Array(49_000).fill({ a: 1 }), 'Some words. '.repeat(550_000)],
};

function bodyOf(args: unknown): Buffer {
  const plan = JSON.stringify({ begin: 0, gapMs: 0, count: 1 });
  const messages = [
    { role: 'user', text: plan },
    { role: 'assistant', toolCalls: [{ id: '1', name: 'f', args }] },
  ];
  return Buffer.from(JSON.stringify({ provider: 'paced', model: 'small', messages }));
}

/** Resolves to the status, or to `closed` if the relay hung up before all was sent. */
function post(url: string, body: Buffer): Promise<string> {
  return new Promise((resolve) => {
    const headers = { ...HEADERS, 'idempotency-key': crypto.randomUUID() };
    request(url, { method: 'POST', headers, agent: false }, (response) =>
      resolve(`${response.resume().statusCode}`),
    )
      .on('error', () => resolve('closed'))
      .end(body);
  });
}

/** `uploads` uploads stall at 7.5 MB. Then 8 bodies of each shape come at once. */
export async function strain(running: Running, uploads: number): Promise<Row> {
  const [stalled, bodies] = [
    Buffer.alloc(7.5e6, ' '),
    Object.entries(SHAPES).map(([name, args]) => [name, bodyOf(args())] as const),
  ];
  const plan = { begin: now() + 200, gapMs: GAP_MS, count: 1e6 };
  let longestWait = 0;
  const reader = await read(await startJob(running.url, plan), (index) => {
    longestWait = Math.max(longestWait, now() - plan.begin - index * GAP_MS);
  });
  await sleep(1000);
  longestWait = 0;

  const held = Array.from({ length: uploads }, () => {
    const upload = request(running.url, {
      method: 'POST',
      headers: { ...HEADERS, 'content-length': 8e6 },
      agent: false,
    });
    upload.on('error', () => {}).write(stalled);
    return upload;
  });
  const row: Row = {};
  for (const [name, body] of bodies) {
    const statuses = await Promise.all(Array.from({ length: AT_ONCE }, () => post(running.url, body)));
    row[name] = [...new Set(statuses)]
      .sort()
      .map((it) => `${statuses.filter((other) => other === it).length} × ${it}`)
      .join(', ');
  }
  await sleep(3000);

  const status = readFileSync(`/proc/${running.processes.at(-1)?.pid}/status`, 'utf8');
  for (const connection of [reader, ...held]) connection.destroy();
  return {
    ...row,
    'longest wait ms': Math.round(longestWait),
    'peak MB': Math.round(Number(status.match(/VmHWM:\s+(\d+)/)?.[1]) / 1024),
  };
}
