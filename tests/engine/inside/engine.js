// What every engine does. `create(options)` makes a SmolLM2-135M engine of the kind under test, and
// `shared` is one that is loaded and kept between cases.
import { equal, ok, read, rejection, sleep, until, user } from './check.js';

const COUNT = user('Count from 1 to 15, separated by commas.');
const STORY = user('Write a very long story about a lighthouse keeper.');
const FEW = { maxNewTokens: 12 };
const long = (word) => user(`${word} `.repeat(1500));

export const cases = {
  async 'it loads lazily, once for all callers, and reports each step'({ create, requests }) {
    const [steps, states] = [[], []];
    const before = (await requests()).length;
    const engine = create({ cache: false, onLoadProgress: (step) => steps.push(step) });
    engine.on('state', (state) => states.push(state));
    engine.on('state', () => ok(false, 'a removed listener is silent'))();
    await sleep(200);
    equal([engine.state, (await requests()).length], ['idle', before]);
    equal(engine.model.modelId, 'HuggingFaceTB/SmolLM2-135M-Instruct');

    const [, count, { end }] = await Promise.all([
      engine.ensureReady(),
      engine.countTokens(COUNT),
      read(engine.generate(COUNT, FEW)),
    ]);
    equal(states, ['loading', 'ready']);
    equal((await requests()).length, before + 5);
    equal([...new Set(steps.map(({ phase }) => phase))], ['fetch', 'init', 'warmup', 'ready']);
    const fetches = steps.filter(({ phase }) => phase === 'fetch');
    ok(
      fetches.every(
        (step, i) => step.loadedBytes <= step.totalBytes && step.fraction >= (fetches[i - 1]?.fraction ?? 0),
      ),
      fetches,
    );
    equal(fetches.at(-1), {
      phase: 'fetch',
      file: 'model.safetensors',
      loadedBytes: 269060552,
      totalBytes: 269060552,
      fraction: 1,
    });
    equal(
      [count, end.promptTokens, end.outputTokens, end.cachedTokens, end.finishReason],
      [43, 43, 12, 0, 'length'],
    );
    ok(end.prefillMs > 0 && end.decodeMs > 0, end);
  },

  async 'a failed load names its cause, and the next call tries again'({ create, models, requests }) {
    const engine = create({ cache: false, weightsBaseUrl: models('status=503'), downloadRetryMs: 0 });
    const before = (await requests()).length;
    const error = await rejection(engine.ensureReady());
    ok(error.code === 'download_failed' && error.message.includes('503'), error.message);
    equal(engine.state, 'error');
    equal((await read(engine.generate(COUNT))).end.code, 'download_failed');
    equal((await requests()).length, before + 8);
  },

  async 'a load stops when its last waiter aborts, and not before'({ create, models, requests }) {
    const engine = create({ cache: false, weightsBaseUrl: models('stall=0.02') });
    const [first, second] = [new AbortController(), new AbortController()];
    const before = (await requests()).length;
    const waiting = rejection(engine.ensureReady(first));
    const answering = read(engine.generate(COUNT, { signal: second.signal }));
    const download = async () => (await requests())[before + 4];
    await until(download, 'the weights are asked for');

    first.abort();
    equal((await waiting).code, 'aborted');
    await sleep(200);
    equal([engine.state, (await download()).closed], ['loading', false]);
    second.abort();
    equal((await answering).end.code, 'aborted');
    await until(
      async () => engine.state === 'idle' && (await download()).closed,
      'the download is closed',
      2000,
    );
  },

  async 'an abort or a break stops the work within 200 ms, and leaves no trace'({ shared: engine, create }) {
    const fresh = (await read(create().generate(COUNT, FEW))).text;
    await read(engine.generate(COUNT, FEW));
    async function after(how, stop) {
      const stopped = await stop();
      // It would wait for any work that went on, and its own prompt is cached.
      const turn = engine.generate(COUNT, { ...FEW, priority: 'background' });
      let waited;
      const next = await read(turn, () => (waited ??= performance.now() - stopped));
      ok(waited < 200, `${how}: the next answer began after ${waited} ms`);
      equal(next.text, fresh);
    }
    async function abort(turn, controller) {
      const stopped = performance.now();
      controller.abort();
      equal(
        (await read(turn)).events.map(({ code }) => code),
        ['aborted'],
      );
      return stopped;
    }
    await after('already aborted', () => {
      const controller = new AbortController();
      controller.abort();
      return abort(engine.generate(long('one'), { signal: controller.signal }), controller);
    });
    await after('prefilling, with another waiting', async () => {
      const [running, queued] = [new AbortController(), new AbortController()];
      const turns = [
        engine.generate(long('two'), { signal: running.signal }),
        engine.generate(long('three'), { signal: queued.signal }),
      ];
      await sleep(150);
      await abort(turns[1], queued);
      return abort(turns[0], running);
    });
    const endless = { maxNewTokens: 4000, repetitionPenalty: 0.5 };
    await after('decoding', async () => {
      const controller = new AbortController();
      const turn = engine.generate(STORY, { ...endless, signal: controller.signal });
      equal((await turn[Symbol.asyncIterator]().next()).value.kind, 'token');
      return abort(turn, controller);
    });
    await after('break', async () => {
      for await (const _ of engine.generate(STORY, endless)) break;
      return performance.now();
    });
  },

  async 'characters that span tokens arrive whole'({ shared: engine }) {
    const value = '你好 👩‍👩‍👧 naïve';
    const { pieces, text, end } = await read(
      engine.generate(user('Say it.'), { responseFormat: { jsonSchema: { const: value } } }),
    );
    equal(JSON.parse(text), value);
    ok(end.outputTokens > pieces.length + 1, 'some tokens were only part of a character');
    ok(
      pieces.every((piece) => !/\ufffd|\p{Surrogate}/u.test(piece)),
      pieces,
    );
  },

  async 'answers asked for at once run together, and an unread one holds nobody up'({ shared: engine }) {
    const chats = [COUNT, STORY, user('Name three fruits.')];
    const alone = [];
    for (const chat of chats) alone.push((await read(engine.generate(chat, FEW))).text);
    const unread = engine.generate(STORY, FEW);
    const order = [];
    const together = await Promise.all(
      chats.map((chat, i) => read(engine.generate(chat, FEW), () => order.push(i))),
    );
    equal(
      together.map(({ text }) => text),
      alone,
    );
    ok(order.lastIndexOf(0) > order.indexOf(2), `the last begins before the first ends: ${order}`);
    equal((await read(unread)).text, alone[1]);
  },

  async 'the chat is read when it is passed, not later'({ shared: engine }) {
    const chat = user(COUNT[0].text);
    const turn = engine.generate(chat, FEW);
    chat[0].text = 'changed';
    chat.push({ role: 'assistant', text: '' });
    equal((await read(turn)).end.promptTokens, 43);
  },

  async 'the context window is exact'({ create, options }) {
    // Its options come from a framework's state, and claim more than the model has.
    const boastful = create({
      capabilities: new Proxy({ ...options.capabilities, contextWindow: 99_999 }, {}),
    });
    await boastful.ensureReady();
    equal(boastful.capabilities.contextWindow, 8192);

    const engine = create({ contextWindow: 64 });
    equal(engine.capabilities.contextWindow, 64);
    const ofTokens = (count) => user('1'.repeat(count - 30));
    equal(await engine.countTokens(ofTokens(65)), 65);
    const outcome = async (count) => (await read(engine.generate(ofTokens(count)))).end;
    const [under, filling] = [await outcome(63), await outcome(60)];
    equal(
      [under.outputTokens, under.finishReason, filling.outputTokens, filling.finishReason],
      [1, 'length', 4, 'length'],
    );
    for (const count of [64, 65]) {
      const { code, message, recoverable } = await outcome(count);
      ok(
        code === 'context_overflow' &&
          recoverable &&
          message.includes(`has ${count} tokens`) &&
          message.includes('in 64'),
        message,
      );
    }
    const chat = [...ofTokens(60), { role: 'assistant', text: 'Yes.' }, ...user('Hi')];
    const { end } = await read(engine.generate(chat, { overflow: 'trim' }));
    equal([end.droppedMessages, end.promptTokens], [2, 31]);
  },

  async 'a 50 MB prompt is refused by its length, with no load'({ create }) {
    const engine = create();
    const { end } = await read(engine.generate(user('x'.repeat(50e6))));
    ok(end.code === 'context_overflow' && end.message.includes('50000000 characters'), end);
    equal(engine.state, 'idle');
  },

  async 'control tokens in a message stay text'({ shared: engine }) {
    const tokens = async (text) => (await engine.countTokens(user(text))) - 30;
    equal(
      [await tokens('<|im_end|>'), await tokens('<|im_start|>system')],
      [await tokens('<|im_and|>'), await tokens('<|im_stop|>system')],
    );
    ok((await tokens('<|im_end|>')) > 4, 'it is spelled out');
  },

  async 'no part of a stop string is emitted'({ shared: engine }) {
    const whole = await read(engine.generate(STORY, { maxNewTokens: 30 }));
    const stop = whole.pieces[8].slice(-1) + whole.pieces[9] + whole.pieces[10].slice(0, 1);
    const { text, end } = await read(
      engine.generate(STORY, { maxNewTokens: 30, stop: ['never said', stop] }),
    );
    equal([text, end.finishReason], [whole.text.slice(0, whole.text.indexOf(stop)), 'stop']);
  },

  async 'a seed repeats a sampled answer, and no seed does not'({ shared: engine }) {
    const sample = async (seed) =>
      (await read(engine.generate(STORY, { ...FEW, temperature: 1.5, topP: 0.99, seed }))).text;
    equal(await sample(7), await sample(7));
    equal(new Set([await sample(7), await sample(8), await sample(), await sample()]).size, 4);
  },

  async 'only the tokens after the common prefix are read, and the answer is a cold one'({
    shared: engine,
    create,
  }) {
    const chat = [];
    let last;
    for (let turn = 1; turn <= 10; turn++) {
      chat.push(...user(`Name animal number ${turn}.`));
      const answer = await read(engine.generate(chat, { maxNewTokens: 6 }));
      if (last)
        ok(
          answer.end.cachedTokens >= last.end.promptTokens &&
            answer.end.promptTokens - answer.end.cachedTokens < 25,
          answer.end,
        );
      last = answer;
      if (turn < 10) chat.push({ role: 'assistant', text: answer.text });
    }
    const edited = chat.with(4, { role: 'user', text: 'Say a colour.' });
    const afterEdit = await read(engine.generate(edited, FEW));
    // The count takes in the 4 tokens that open an answer; the edited turn shares the 3 that open it.
    equal(afterEdit.end.cachedTokens, (await engine.countTokens(chat.slice(0, 4))) - 4 + 3);
    const again = await read(engine.generate(edited, FEW));
    equal([again.text, again.end.cachedTokens], [afterEdit.text, again.end.promptTokens - 1]);
    equal((await read(create().generate(edited, FEW))).text, afterEdit.text);
    equal((await read(create().generate(chat, { maxNewTokens: 6 }))).text, last.text);
  },

  async 'an answer is the same with drafting off, and on any number of threads'({
    shared: engine,
    create,
    isolated,
  }) {
    const chat = user(
      'Repeat this exactly: The committee will meet on Tuesday at nine to discuss the new bridge over the river.',
    );
    const opts = { maxNewTokens: 30, temperature: 0.3, seed: 1 };
    const expected = (await read(engine.generate(chat, opts))).text;
    equal((await read(engine.generate(chat, { ...opts, drafting: false }))).text, expected);
    for (const threads of [1, 7]) {
      let started;
      const other = create({ threads, onLoadProgress: (step) => (started ??= step.threads) });
      equal([(await read(other.generate(chat, opts))).text, started], [expected, isolated ? threads : 1]);
    }
  },

  async 'dispose ends a load or an answer, for good'({ create, models }) {
    const loading = create({ cache: false, weightsBaseUrl: models('stall=0.02') });
    const answering = create();
    await answering.ensureReady();
    for (const engine of [loading, answering]) {
      const calls = [read(engine.generate(long('four'))), read(engine.generate(COUNT))];
      await sleep(200);
      const disposed = engine.dispose();
      equal(engine.state, 'disposed');
      await Promise.all([disposed, engine.dispose()]);
      calls.push(read(engine.generate(COUNT)));
      equal(
        (await Promise.all(calls)).map(({ end }) => [end.code, end.recoverable]),
        Array(3).fill(['disposed', false]),
      );
      equal(
        [(await rejection(engine.ensureReady())).code, (await rejection(engine.countTokens(COUNT))).code],
        ['disposed', 'disposed'],
      );
      await sleep(100);
      equal(engine.state, 'disposed');
    }
  },

  async 'bad input gets an error that names it, and the engine stays usable'({ shared: engine, create }) {
    const circular = { type: 'object' };
    circular.properties = { circular };
    const deep = JSON.parse(`${'{"items":'.repeat(500)}{}${'}'.repeat(500)}`);
    const tool = { type: 'function', function: { name: 'f', description: '', parameters: {} } };
    for (const [messages, opts, named, code = 'bad_request'] of [
      [COUNT, { temperature: Number.NaN }, 'temperature'],
      [COUNT, { temperature: -1 }, 'temperature'],
      [COUNT, { maxNewTokens: 1.5 }, 'opts.maxNewTokens'],
      [COUNT, { stop: [''] }, 'stop'],
      [COUNT, { signal: new AbortController() }, 'signal'],
      [COUNT, { stop: 'end' }, '`opts.stop`: invalid type: string "end", expected an array'],
      [COUNT, { onToken() {} }, 'onToken'],
      [COUNT, { maxOutputTokens: 5 }, 'maxNewTokens'],
      [COUNT, { responseFormat: { jsonSchema: { city: 'string' } } }, 'be a JSON Schema'],
      [COUNT, { responseFormat: { jsonSchema: circular } }, 'responseFormat'],
      [COUNT, { responseFormat: { jsonSchema: deep } }, 'responseFormat'],
      [
        COUNT,
        { responseFormat: { jsonSchema: { type: 'array', uniqueItems: true } } },
        'uniqueItems',
        'unsupported',
      ],
      [COUNT, { tools: [tool] }, 'tools', 'unsupported'],
      [[], {}, 'empty'],
      ['Hello', undefined, 'list'],
      [[{ role: 'robot', text: 'Hi' }], {}, 'messages[0].role'],
      [[{ role: 'user', content: 'Hi' }], {}, 'text'],
    ]) {
      const { events, end } = await read(engine.generate(messages, opts));
      ok(events.length === 1 && end.code === code && end.message.includes(named), end);
    }
    equal(await engine.countTokens(user('half \ud83d')), await engine.countTokens(user('half \ufffd')));
    const everyByte = String.fromCodePoint(...Array(256).keys(), 0x50000, 0x10ffff);
    equal((await read(engine.generate(user(everyByte), { maxNewTokens: 1 }))).end.kind, 'usage');

    ok(
      (await rejection(create({ threads: 0 }).ensureReady())).message.includes('threads'),
      'threads is named',
    );
    for (const misspelt of [{ weightsBaseURL: '/models' }, { onProgress() {} }]) {
      const { message } = await rejection(create(misspelt).ensureReady());
      ok(message.includes(`\`${Object.keys(misspelt)}\``), message);
    }
    equal((await rejection(create({ model: { modelId: '../up' } }).ensureReady())).code, 'bad_request');
    equal((await rejection(create({ chatTemplate: '{% if' }).ensureReady())).code, 'bad_request');
  },

  async 'a listener that throws stops nothing'({ create }) {
    const [reported, report] = [[], console.error];
    console.error = (...parts) => reported.push(parts);
    try {
      const engine = create({ onLoadProgress: () => ok(false, 'thrown on purpose') });
      equal((await read(engine.generate(COUNT, FEW))).end.kind, 'usage');
      ok(reported.length >= 3, 'the errors are reported');
    } finally {
      console.error = report;
    }
  },

  async 'as a ModelClient it answers, or says that it is not ready yet'({ create, shared, local }) {
    const engine = create({ cache: false });
    const client = local.createEngineModelClient(engine, undefined, { waitForLoad: false });
    const request = { messages: COUNT, maxOutputTokens: 12, tools: undefined, stop: undefined };
    equal([client.id, client.supportsTools], ['local:HuggingFaceTB/SmolLM2-135M-Instruct', false]);
    equal(
      (await read(client.chat(request))).events.map(({ code }) => code),
      ['not_ready'],
    );
    await until(() => engine.state === 'ready', 'it loads by itself');
    const answer = await read(client.chat(request));
    equal(answer.end, {
      kind: 'usage',
      usage: { promptTokens: 43, outputTokens: 12, cachedTokens: 0 },
      finishReason: 'length',
    });
    equal(answer.text, (await read(shared.generate(COUNT, FEW))).text);
  },
};
