// One engine that serves a whole app: batches, priorities, prefixes and saved context.
import { equal, ok, read, rejection, user } from './check.js';
import { behind, rules } from './prompts.js';

const FEW = { maxNewTokens: 6 };
const ENDLESS = { maxNewTokens: 4000, repetitionPenalty: 0.5 };

export const cases = {
  async 'sixty requests behind one system prompt read it once'({ shared: engine }) {
    const ask = (_, n) => read(engine.generate(behind('Sixty', 300, `${n}?`), { maxNewTokens: 1 }));
    const ends = (await Promise.all(Array.from({ length: 60 }, ask))).map(({ end }) => end);
    ok(ends[0].cachedTokens < 10 && ends.slice(1).every(({ cachedTokens }) => cachedTokens > 300), ends);
  },

  async 'a prefill is read in the background, and a higher priority goes ahead'({ shared: engine }) {
    const order = [];
    const noting = (name) => (value) => order.push(name) && value;
    const prefill = engine.prefill([rules('Prefill', 400)]).then(noting('prefill'));
    const stop = new AbortController();
    let interactive;
    const normal = read(engine.generate(user('Tell a story.'), { ...ENDLESS, signal: stop.signal }), () => {
      interactive ??= read(engine.generate(user('Hi'), { ...FEW, priority: 'interactive' }))
        .then(noting('interactive'))
        .then(() => stop.abort());
    }).then(noting('normal'));
    const [usage] = await Promise.all([prefill, normal]);
    await interactive;
    equal(order, ['interactive', 'normal', 'prefill']);
    equal([usage.outputTokens, usage.promptTokens > 400], [0, true]);
    const { end } = await read(engine.generate(behind('Prefill', 400), FEW));
    ok(end.promptTokens - end.cachedTokens < 12, end);
  },

  async 'a prefill can be aborted, and bad input to it is named'({ shared: engine }) {
    const signal = AbortSignal.timeout(100);
    equal((await rejection(engine.prefill([rules('Aborted', 3000)], { signal }))).code, 'aborted');
    equal((await rejection(engine.prefill([rules('Long', 9000)]))).code, 'context_overflow');
    const { code, message } = await rejection(engine.prefill(user('Hi'), { priority: 'high' }));
    ok(code === 'bad_request' && /priority.*interactive/.test(message), message);
  },

  async 'answers that do not fit in the window together all end as they would alone'({ create }) {
    const engine = create({ contextWindow: 192 });
    const ask = (name) =>
      read(engine.generate(behind(name, 70, 'Write a very long story.'), { maxNewTokens: 40 }));
    const names = ['Ada', 'Bo', 'Cy'];
    const together = await Promise.all(names.map(ask));
    for (const [i, name] of names.entries()) {
      await engine.forgetContext();
      const { text, end } = await ask(name);
      equal([together[i].text, together[i].end.outputTokens, end.cachedTokens], [text, 40, 0]);
    }
  },

  async 'a full chat is trimmed once in a while, and reuses the cache in between'({ create }) {
    const [engine, chat, ends] = [create({ contextWindow: 384 }), [], []];
    for (let turn = 0; turn < 30; turn++) {
      chat.push(...user(`Name animal number ${turn}.`));
      const { text, end } = await read(engine.generate(chat, { maxNewTokens: 4, overflow: 'trim' }));
      chat.push({ role: 'assistant', text });
      ends.push(end);
    }
    const full = ends.filter(({ droppedMessages }) => droppedMessages > 0);
    const rereads = full.filter(({ promptTokens, cachedTokens }) => promptTokens - cachedTokens > 30);
    ok(full.length > 10 && rereads.length <= full.length / 4, full);
  },

  async 'saved context serves the next engine, until it is forgotten or its model is deleted'({
    create,
    local,
    options,
  }) {
    const chat = behind('Saved', 150);
    async function visit(changes, act = (engine) => read(engine.generate(chat, FEW))) {
      const engine = create(changes);
      return act(engine).finally(() => engine.dispose());
    }
    const saving = { persistContext: true };
    const cached = async (changes) => (await visit(changes)).end.cachedTokens;

    const cold = await visit({});
    equal(await cached(saving), 0);
    const warm = await visit(saving);
    equal([warm.text, warm.end.cachedTokens], [cold.text, cold.end.promptTokens - 1]);
    equal(await cached({}), 0);

    // That needs neither the option nor the model.
    await visit({}, async (engine) =>
      equal([await engine.forgetContext(), engine.state], [undefined, 'idle']),
    );
    equal(await cached(saving), 0);

    // Signing out may dispose the engine at once, and an earlier visit may have had another dtype.
    const leaving = create({ dtype: 'q4' });
    await Promise.all([leaving.forgetContext(), leaving.dispose()]);
    equal(await cached(saving), 0);

    // An engine that lives on does not bring it back.
    await visit(saving, async (engine) => {
      await engine.ensureReady();
      ok(await local.deleteCachedModel(options), 'the model was cached');
      await read(engine.generate(chat, FEW));
    });
    equal(await cached(saving), 0);
    await visit({}, (engine) => engine.forgetContext());
  },
};
