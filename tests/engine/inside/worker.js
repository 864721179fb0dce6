// What is particular to an engine in a worker: its frames, and its ways to fail.
import { equal, ok, read, rejection, sleep, until, user } from './check.js';

const HELLO = user('Count from 1 to 15, separated by commas.');
const FEW = { maxNewTokens: 8 };
const ENDLESS = { maxNewTokens: 4000, repetitionPenalty: 0.5 };

/** Options for a worker with `flaws` (see flaws.js), and the way to ask it things. */
export function flawed(flaws = '') {
  const name = String(Math.random());
  const channel = new BroadcastChannel(name);
  const ask = (question) =>
    new Promise((resolve) => {
      channel.onmessage = ({ data }) => resolve(data);
      channel.postMessage(question);
    });
  return { workerUrl: `/tests/engine/inside/patched-worker.js?channel=${name}&${flaws}`, ask };
}

/** The codes that a running and a queued call end with, which must be within 2 s of `since()`. */
async function pendingCodes(engine, since) {
  const ends = [read(engine.generate(HELLO, ENDLESS)), read(engine.generate(HELLO, FEW))];
  const codes = (await Promise.all(ends)).map(({ end }) => end.code);
  ok(performance.now() - since() < 2000, 'they end promptly');
  return codes;
}

export const cases = {
  async 'a worker file that is not there fails every call'({ create }) {
    const started = performance.now();
    const engine = create({ workerUrl: '/nothing.js' });
    const ready = rejection(engine.ensureReady());
    equal(await pendingCodes(engine, () => started), ['worker_failed', 'worker_failed']);
    equal([(await ready).code, engine.state], ['worker_failed', 'error']);
    equal((await rejection(engine.countTokens(HELLO))).code, 'worker_failed');
    equal((await read(engine.generate(HELLO))).end.recoverable, true);
  },

  async 'wasm files that are not there are named'({ create }) {
    const error = await rejection(create({ wasmBaseUrl: '/nothing' }).ensureReady());
    ok(error.code === 'wasm_unavailable' && error.message.includes('/nothing/engine_bg.wasm'), error.message);
  },

  async 'a worker that throws ends its calls, and the next call starts another'({ create }) {
    const { workerUrl, ask } = flawed();
    const engine = create({ workerUrl, threads: 1 });
    const expected = (await read(engine.generate(HELLO, FEW))).text;
    const thrown = performance.now();
    const codes = pendingCodes(engine, () => thrown);
    ask('throw');
    equal([await codes, engine.state], [['worker_failed', 'worker_failed'], 'error']);
    equal((await read(engine.generate(HELLO, FEW))).text, expected);
  },

  async 'a trap ends the pending calls, and the next call loads afresh'({ create }) {
    const engine = create({ workerUrl: flawed('trap').workerUrl });
    await engine.ensureReady();
    const started = performance.now();
    equal([await pendingCodes(engine, () => started), engine.state], [['crashed', 'crashed'], 'error']);
    equal([(await read(engine.generate(HELLO, FEW))).end.kind, engine.state], ['usage', 'ready']);
  },

  async 'memory that runs out is an error, whichever allocation meets the limit'({ create }) {
    for (const megabytes of [10, 100, 101, 102]) {
      const engine = create({ workerUrl: flawed(`memory=${megabytes}`).workerUrl });
      equal((await rejection(engine.ensureReady())).code, 'out_of_memory');
    }
  },

  async 'it runs on what the browser has, and says what it chose'({ create }) {
    const texts = new Set();
    for (const [flaws, file, threads] of [
      ['noRelaxed', 'model-threads_bg.wasm', 2],
      ['wrongDot', 'model-threads_bg.wasm', 2],
      ['noRelaxed&reserve=1024', 'model-threads_bg.wasm', 2],
      ['reserve=0', 'model_bg.wasm', 1],
    ]) {
      const { workerUrl, ask } = flawed(flaws);
      let chosen;
      const engine = create({
        workerUrl,
        threads: 2,
        onLoadProgress: (step) => (chosen = step.phase === 'init' ? step : chosen),
      });
      texts.add((await read(engine.generate(HELLO, FEW))).text);
      equal([chosen.backend, chosen.threads, (await ask('report')).files.at(-1)], ['simd', threads, file]);
    }
    equal(texts.size, 1);
  },

  async 'a host that is installed late misses nothing, and the frames are the documented ones'({
    local,
    options,
  }) {
    const worker = new Worker('/tests/engine/inside/own-worker.js', { type: 'module' });
    const [sent, received, phases] = [[], new Set(), []];
    const post = worker.postMessage.bind(worker);
    worker.postMessage = (frame) => {
      sent.push([frame.kind, frame.seq].join(' ').trim());
      post(frame);
    };
    worker.addEventListener('message', ({ data }) => received.add(data.kind));
    const engine = local.connectWorkerEngine({
      worker,
      engine: { ...options, threads: 2, onLoadProgress: ({ phase }) => phases.push(phase) },
    });
    equal(sent, ['init']);

    await engine.ensureReady();
    equal([engine.capabilities.contextWindow, phases.at(-1)], [99, 'ready']);
    equal(await engine.countTokens(HELLO), 43);
    await read(engine.generate(HELLO, FEW));
    for await (const _ of engine.generate(HELLO, ENDLESS)) break;
    await until(() => sent.includes('generate-abort 4'), 'the abort is sent');
    await engine.dispose();
    equal(sent, [
      'init',
      'init',
      'ensure-ready 1',
      'count-tokens 2',
      'generate-start 3',
      'generate-start 4',
      'generate-abort 4',
      'dispose 5',
    ]);
    equal([...received], ['hello', 'init-ack', 'state', 'serve', 'load', 'ack', 'event', 'event-end']);

    // The worker is the user's, and can host another engine until its host is disposed.
    const next = local.connectWorkerEngine({ worker, engine: options });
    const answer = read(next.generate(HELLO, ENDLESS));
    post('unhost');
    equal((await answer).end.code, 'worker_failed');
    worker.terminate();
  },

  async 'a worker with no host times out'({ local, options }) {
    const worker = new Worker('/tests/engine/inside/check.js', { type: 'module' });
    const error = await rejection(
      local.connectWorkerEngine({ worker, engine: options, handshakeTimeoutMs: 200 }).ensureReady(),
    );
    ok(error.code === 'worker_failed' && error.message.includes('200 ms'), error.message);
    worker.terminate();
  },

  async 'the page has no long task while the engine loads and answers'({ create }) {
    const tasks = [];
    const observer = new PerformanceObserver((list) =>
      tasks.push(...list.getEntries().map(({ duration }) => duration)),
    );
    observer.observe({ type: 'longtask' });
    await read(create({ cache: false }).generate(HELLO));
    // The observer must be able to see one.
    await sleep(0);
    for (const end = performance.now() + 120; performance.now() < end; );
    await until(() => tasks.length > 0, 'the deliberate long task is seen');
    observer.disconnect();
    ok(tasks.length === 1 && tasks[0] >= 115, tasks);
  },
};
