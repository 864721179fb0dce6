// A host and its connections in Node: on a scripted engine over a channel, and on the real model.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { MessageChannel, Worker } from 'node:worker_threads';
import { connectWorkerEngine, hostEngineInWorker, smollm2_135m } from 'inbrowser/local';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { read, rejection, sleep, until, user } from './inside/check.js';

const USAGE = {
  promptTokens: 5,
  outputTokens: 0,
  cachedTokens: 1,
  prefillMs: 1.5,
  decodeMs: 0,
  finishReason: 'stop',
};

/** An engine that repeats what it is told, and has neither `prefill` nor `forgetContext`. */
function echoEngine({ model, capabilities }) {
  const listeners = new Set();
  return {
    model,
    capabilities,
    state: 'idle',
    on(kind, handler) {
      const listener = { kind, handler };
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    emit(kind, value) {
      for (const listener of listeners) if (listener.kind === kind) listener.handler(value);
    },
    async ensureReady() {},
    countTokens: async ([{ text }]) => text.length,
    async *generate([{ text }]) {
      yield { kind: 'token', text };
      yield { kind: 'usage', ...USAGE };
    },
    async dispose() {
      this.state = 'disposed';
    },
  };
}

/** A host of echo engines with `methods` added. `made` lists them. */
function startHost(t, methods = {}) {
  const { port1: worker, port2: scope } = new MessageChannel();
  t.after(() => worker.close());
  const made = [];
  function factory(options) {
    made.push({ ...echoEngine(options), ...methods });
    return made.at(-1);
  }
  const install = () => hostEngineInWorker(scope, { factory });
  const connect = (changes) => connectWorkerEngine({ worker, engine: { ...smollm2_135m, ...changes } });
  return { worker, scope, made, connect, install, host: install() };
}

const say = async (engine, text) => (await read(engine.generate(user(text)))).text;

test('equal options share an engine, which is disposed with its last connection', async (t) => {
  const { made, connect } = startHost(t);
  const [a, b, other] = [connect(), connect(), connect({ dtype: 'q4' })];
  assert.deepEqual(await Promise.all([say(a, 'a'), say(b, 'b'), say(other, 'c')]), ['a', 'b', 'c']);
  const states = () => made.map(({ state }) => state);
  await a.dispose();
  assert.deepEqual([states(), await say(b, 'b')], [['idle', 'idle'], 'b']);
  await b.dispose();
  assert.deepEqual([states(), await say(other, 'c')], [['disposed', 'idle'], 'c']);
});

test('a connection that is disposed before the host has answered leaves no engine behind', async (t) => {
  const { made, connect } = startHost(t);
  await connect().dispose();
  await until(() => made[0]?.state === 'disposed', 'its engine is disposed', 2000);
});

test('dispose waits for an engine that takes over a second to end', async (t) => {
  let ended = false;
  const engine = startHost(t, { dispose: () => sleep(1200).then(() => (ended = true)) }).connect();
  await engine.ensureReady();
  await engine.dispose();
  assert.ok(ended);
});

test('a connection that joins a load is told its state, its step and its window', async (t) => {
  const { made, connect } = startHost(t);
  await connect().ensureReady();
  made[0].emit('state', 'loading');
  made[0].emit('load', { phase: 'init', backend: 'simd', threads: 1, contextWindow: 77 });
  made[0].emit('load', { phase: 'warmup' });
  const joined = connect();
  await until(() => joined.progress, 'it is told', 2000);
  assert.deepEqual(
    [joined.state, joined.progress, joined.capabilities.contextWindow],
    ['loading', { phase: 'warmup' }, 77],
  );
});

test("prefill and forgetContext reach a factory's engine, and so does an abort", async (t) => {
  const calls = [];
  const engine = startHost(t, {
    prefill(messages, { signal, ...opts }) {
      calls.push({ messages, opts, signal });
      return calls.length === 1 ? USAGE : new Promise(() => {});
    },
    forgetContext: () => void calls.push('forget'),
  }).connect();
  assert.deepEqual(await engine.prefill(user('Hi'), { priority: 'normal' }), USAGE);
  assert.deepEqual([calls[0].messages, calls[0].opts], [user('Hi'), { priority: 'normal' }]);

  const controller = new AbortController();
  const aborted = rejection(engine.prefill(user('Hi'), { signal: controller.signal }));
  await until(() => calls[1], 'it has started', 2000);
  assert.equal(calls[1].signal.aborted, false);
  controller.abort();
  assert.equal((await aborted).code, 'aborted');
  await until(() => calls[1].signal.aborted, 'the abort arrives', 2000);

  assert.equal(await engine.forgetContext(), undefined);
  await assert.rejects(engine.prefill(user('Hi'), { maxTokens: 1 }), { code: 'bad_request' });
  await engine.dispose();
  await assert.rejects(engine.prefill(user('Hi')), { code: 'disposed' });
  await assert.rejects(engine.forgetContext(), { code: 'disposed' });
  assert.deepEqual(calls.slice(2), ['forget']);
});

test('an engine without prefill and forgetContext refuses them, and still answers', async (t) => {
  const engine = startHost(t).connect();
  await assert.rejects(engine.prefill(user('Hi')), { code: 'unsupported', message: /`prefill`/ });
  await assert.rejects(engine.forgetContext(), { code: 'unsupported', message: /`forgetContext`/ });
  assert.equal(await say(engine, 'Hi'), 'Hi');
});

test("a tool call's `__proto__` and large integer cross the port", async (t) => {
  const args = JSON.parse('{"__proto__":{"admin":true},"n":18014398509481984}');
  const engine = startHost(t, {
    async *generate() {
      yield { kind: 'tool_call', id: '1', name: 'f', args };
      yield { kind: 'usage', ...USAGE };
    },
  }).connect();
  const { events } = await read(engine.generate(user('Hi')));
  assert.deepEqual([Object.entries(events[0].args), events[0].args.admin], [Object.entries(args), undefined]);
});

test("the app's own messages on the port are ignored by both sides", async (t) => {
  const { worker, scope, connect } = startHost(t);
  const engine = connect();
  await engine.ensureReady();
  const cyclic = { seq: 2 };
  cyclic.self = cyclic;
  for (const message of [
    null,
    'dispose',
    cyclic,
    { kind: 'mine', seq: 2, cyclic },
    { kind: 'load', url: '/' },
  ]) {
    worker.postMessage(message);
    scope.postMessage(message);
  }
  assert.deepEqual([await say(engine, 'Hi'), engine.state, engine.progress], ['Hi', 'idle', undefined]);
});

test('frames with no session are answered in the default one, and checked', async (t) => {
  const { worker } = startHost(t);
  const heard = [];
  worker.on('message', (frame) => heard.push(frame));
  async function ask(frame, last) {
    worker.postMessage(frame);
    await until(() => heard.at(-1)?.kind === last, `${frame.kind} gets ${last}`, 2000);
    return heard.splice(0);
  }
  const session = 'default';
  const { model, capabilities } = smollm2_135m;
  assert.deepEqual(await ask({ kind: 'init', opts: smollm2_135m }, 'init-ack'), [
    { kind: 'hello' },
    { kind: 'init-ack', model, capabilities, session },
  ]);
  assert.deepEqual(await ask({ kind: 'generate-start', seq: 1, messages: user('Hi') }, 'event-end'), [
    { kind: 'event', seq: 1, event: { kind: 'token', text: 'Hi' }, session },
    { kind: 'event', seq: 1, event: { kind: 'usage', ...USAGE }, session },
    { kind: 'event-end', seq: 1, session },
  ]);
  const wrong = { kind: 'generate-start', seq: 2, messages: user('Hi'), opts: { stop: 'end' } };
  assert.match((await ask(wrong, 'event-end'))[0].event.message, /`opts.stop`/);
  assert.deepEqual(await ask({ kind: 'dispose', seq: 3 }, 'ack'), [{ kind: 'ack', seq: 3, session }]);
  assert.equal((await ask({ kind: 'ensure-ready', seq: 4 }, 'reject'))[0].code, 'worker_failed');
});

test('a host that is written by hand, and knows no sessions, is understood', async (t) => {
  const { port1: worker, port2: scope } = new MessageChannel();
  t.after(() => worker.close());
  scope.on('message', ({ kind, seq, opts }) =>
    scope.postMessage(kind === 'init' ? { ...opts, kind: 'init-ack' } : { kind: 'ack', seq, value: 7 }),
  );
  assert.equal(await connectWorkerEngine({ worker, engine: smollm2_135m }).countTokens(user('Hi')), 7);
});

test('after its host was disposed, the next call finds a new host', async (t) => {
  const { host, install, connect } = startHost(t, {
    async *generate([{ text }]) {
      yield { kind: 'token', text };
      if (text === 'hang') await new Promise(() => {});
      yield { kind: 'usage', ...USAGE };
    },
  });
  const engine = connect();
  const { end } = await read(engine.generate(user('hang')), ({ kind }) => kind === 'token' && host.dispose());
  assert.deepEqual([end.code, end.recoverable], ['worker_failed', true]);
  const next = say(engine, 'Hi');
  await sleep(50);
  install();
  assert.equal(await next, 'Hi');
});

test('two connections to a real worker get their own answers, until it exits', async (t) => {
  await fetchModel(smollm2_135m.model);
  const script = `
    import { parentPort } from 'node:worker_threads';
    import { hostEngineInWorker } from '${new URL('../../pkg/dist/local.node.js', import.meta.url)}';
    hostEngineInWorker(parentPort);`;
  const worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(script)}`), { execArgv: [] });
  t.after(() => worker.terminate());
  const options = { ...smollm2_135m, weightsBaseUrl: modelsDir, cache: false, threads: 2 };
  const connect = () => connectWorkerEngine({ worker, engine: options });
  const capital = (engine, country) =>
    read(engine.generate(user(`What is the capital of ${country}?`), { maxNewTokens: 9 }));

  connect().dispose();
  const [a, b] = [connect(), connect()];
  const [france, italy] = await Promise.all([capital(a, 'France'), capital(b, 'Italy')]);
  assert.match(france.text, /Paris/);
  assert.match(italy.text, /Rome/);
  await a.dispose();
  assert.equal((await capital(b, 'Italy')).text, italy.text);

  await Promise.all([once(worker, 'exit'), worker.terminate()]);
  const { end } = await capital(b, 'Italy');
  assert.deepEqual([end.code, end.recoverable], ['worker_failed', false]);
});
