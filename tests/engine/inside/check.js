// Assertions and helpers for suites that run inside a page, and in Node.

export function ok(condition, message) {
  if (!condition)
    throw new Error(`Not so: ${typeof message === 'string' ? message : JSON.stringify(message)}`);
}

export function equal(actual, expected) {
  const [a, e] = [actual, expected].map((value) => JSON.stringify(value));
  ok(a === e, `${a} equals ${e}`);
}

/** The error that `promise` rejects with. */
export function rejection(promise) {
  return promise.then(
    (value) => ok(false, `it rejects, rather than give ${JSON.stringify(value)}`),
    (error) => error,
  );
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function until(condition, what, ms = 20_000) {
  for (const deadline = performance.now() + ms; !(await condition()); await sleep(10))
    ok(performance.now() < deadline, what);
}

export const user = (text) => [{ role: 'user', text }];

/** Reads a turn, and holds it to the one rule. */
export async function read(turn, onEvent = () => {}) {
  const events = [];
  for await (const event of turn) {
    events.push(event);
    onEvent(event);
  }
  equal(events.map(({ kind }) => kind === 'usage' || kind === 'error').indexOf(true), events.length - 1);
  const pieces = events.filter(({ kind }) => kind === 'token' || kind === 'text').map(({ text }) => text);
  return { events, pieces, text: pieces.join(''), end: events.at(-1) };
}
