// Several connections to one worker of the user's own, on the real model.
import { equal, ok, read, sleep, until, user } from './check.js';

const FRUIT = user('Name a fruit.');
const COUNT = user('Count from 1 to 15, separated by commas.');
const FEW = { maxNewTokens: 8 };
const ENDLESS = { maxNewTokens: 4000, repetitionPenalty: 0.5 };

/** Gives a case a worker, a way to `connect` to it, and the `helpers` that the page starts for it. */
const withWorker = (run) => async (context) => {
  const Native = Worker;
  const worker = new Native('/tests/engine/inside/plain-worker.js', { type: 'module' });
  const [engines, helpers] = [[], []];
  const expected = async (chat) => (await read(context.shared.generate(chat, FEW))).text;
  const [fruit, count] = [await expected(FRUIT), await expected(COUNT)];
  globalThis.Worker = class extends Native {
    terminated = false;
    constructor(...args) {
      super(...args);
      helpers.push(this);
    }
    terminate() {
      this.terminated = true;
      super.terminate();
    }
  };
  function connect(changes, local = context.local) {
    engines.push(
      local.connectWorkerEngine({ worker, engine: { ...context.options, threads: 2, ...changes } }),
    );
    return engines.at(-1);
  }
  try {
    await run({ worker, connect, helpers, fruit, count, requests: context.requests });
  } finally {
    globalThis.Worker = Native;
    await Promise.all(engines.map((engine) => engine.dispose()));
    worker.terminate();
  }
};

async function answer(engine, chat) {
  const { text, end } = await read(engine.generate(chat, FEW));
  return end.kind === 'usage' ? text : end.message;
}

const secondCopy = () => import('/pkg/dist/local.js?copy');

export const cases = {
  'two connections get their own answers from one load': withWorker(
    async ({ connect, helpers, fruit, count, requests }) => {
      const before = (await requests()).length;
      const [a, b] = [connect({ cache: false }), connect({ cache: false })];
      equal(await Promise.all([answer(a, FRUIT), answer(b, COUNT)]), [fruit, count]);
      equal([(await requests()).length - before, helpers.length], [5, 1]);
    },
  ),

  'a connection that is made right after an unawaited dispose works': withWorker(
    async ({ connect, fruit }) => {
      connect().dispose();
      const second = connect();
      equal(await answer(second, FRUIT), fruit);
      second.dispose();
      equal(await answer(connect(), FRUIT), fruit);
    },
  ),

  'an answer and its threads outlive the connection that started the threads': withWorker(
    async ({ connect, helpers, fruit }) => {
      const first = connect();
      await first.ensureReady();
      const second = connect({}, await secondCopy());
      const [ended, running] = [read(first.generate(COUNT, ENDLESS)), answer(second, FRUIT)];
      await first.dispose();
      equal([(await ended).end.code, await running, second.state], ['disposed', fruit, 'ready']);
      equal([await answer(second, FRUIT), helpers.map(({ terminated }) => terminated)], [fruit, [false]]);
    },
  ),

  'the last connection ends the threads of a worker that was terminated': withWorker(
    async ({ worker, connect, helpers }) => {
      const [first, second] = [connect(), connect({}, await secondCopy())];
      await Promise.all([first.ensureReady(), second.ensureReady()]);
      await first.dispose();
      equal(
        helpers.map(({ terminated }) => terminated),
        [false],
      );
      worker.terminate();
      await second.dispose();
      equal(
        helpers.map(({ terminated }) => terminated),
        [true],
      );
    },
  ),

  'a connection that joins is told the state and the window, and other options are apart': withWorker(
    async ({ connect }) => {
      const first = connect();
      const boastful = { capabilities: { ...first.capabilities, contextWindow: 99_999 } };
      await connect(boastful).ensureReady();
      const joined = connect(boastful);
      await until(() => joined.state === 'ready', 'it is ready with no call', 5000);
      await sleep(100);
      equal([joined.capabilities.contextWindow, first.state], [8192, 'idle']);
    },
  ),

  'after the worker throws, the next call greets its host again': withWorker(
    async ({ worker, connect, fruit }) => {
      const engine = connect();
      await engine.ensureReady();
      const { end } = await read(engine.generate(COUNT, ENDLESS), () => worker.postMessage('throw'));
      equal([end.code, end.recoverable], ['worker_failed', true]);
      await sleep(100);
      equal([await answer(engine, FRUIT), engine.state], [fruit, 'ready']);
    },
  ),

  'frames that are written by hand work beside a connection': withWorker(
    async ({ worker, connect, fruit, count }) => {
      const [sent, heard] = [[], []];
      const post = worker.postMessage.bind(worker);
      worker.postMessage = (frame) => post(sent[sent.push(frame) - 1]);
      worker.addEventListener('message', ({ data }) => data.session === 'default' && heard.push(data));
      const engine = connect();
      await engine.ensureReady();

      post({ kind: 'init', opts: sent[0].opts });
      post({ kind: 'generate-start', seq: 2, messages: FRUIT, opts: FEW });
      equal(await answer(engine, COUNT), count);
      await until(() => heard.at(-1)?.kind === 'event-end', 'the answer ends');
      equal(heard.map(({ event }) => event?.text).join(''), fruit);
      equal([heard[0].model, heard[0].capabilities], [engine.model, engine.capabilities]);
    },
  ),

  'a host whose WebAssembly did not load tries again for the next connection': withWorker(
    async ({ worker, connect, fruit }) => {
      let refusal;
      worker.addEventListener('message', ({ data }) => {
        if (data.kind === 'reject') refusal = data;
      });
      worker.postMessage({ kind: 'init', session: 'first', opts: { wasmBaseUrl: '/nothing' } });
      await until(() => refusal, 'the first is refused');
      equal([refusal.session, refusal.seq, refusal.code], ['first', 0, 'wasm_unavailable']);
      equal(await answer(connect(), FRUIT), fruit);
    },
  ),

  async 'a worker of your own that never loaded is not recoverable'({ local, options }) {
    const worker = new Worker('/nothing.js', { type: 'module' });
    const engine = local.connectWorkerEngine({ worker, engine: options });
    for (const _ of [1, 2]) {
      const { end } = await read(engine.generate(FRUIT));
      equal([end.code, end.recoverable, engine.error.retryable], ['worker_failed', false, false]);
      ok(end.message.includes('did not load'), end);
    }
  },
};
