// The users who misbehave: `uploads URL COUNT`. In a process of their own, they delay no reader.
import { request } from 'node:http';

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

const [url = '', count] = process.argv.slice(2);
const stalled = Buffer.alloc(7.5e6, ' ');
const bodies = Object.entries(SHAPES).map(([name, args]) => [name, bodyOf(args())] as const);
console.log('Ready');

for (let left = Number(count); left > 0; left--) {
  const headers = { ...HEADERS, 'content-length': 8e6 };
  request(url, { method: 'POST', headers, agent: false })
    .on('error', () => {})
    .write(stalled);
}
const outcomes: Record<string, string> = {};
for (const [name, body] of bodies) {
  const statuses = await Promise.all(Array.from({ length: AT_ONCE }, () => post(url, body)));
  const tally = (status: string): string => `${statuses.filter((it) => it === status).length} × ${status}`;
  outcomes[name] = [...new Set(statuses)].sort().map(tally).join(', ');
}
console.log(JSON.stringify(outcomes));
// The uploads stay open until the benchmark ends this process.
setInterval(() => {}, 1000);
