// Measures logits against the oracle's. It runs in a page, which serves pkg/ under `/pkg/`.

/**
 * Loads `preset` from `<base>/<modelId>/` into one build of the model module (`model`,
 * `model-threads` or `model-relaxed`), with none of the engine around it.
 */
export async function loadBuild(build, preset, base) {
  const open = async (name) => {
    const glue = (await import(`/pkg/wasm/${name}.factory.js`)).default();
    await glue.default({ module_or_path: `/pkg/wasm/${name}_bg.wasm` });
    const module = glue.open();
    return (call, bytes) => module.call(JSON.stringify(call), bytes);
  };
  const [importer, model] = [await open('weights'), await open(build)];
  importer({ begin: preset });
  model({ load: { context_window: preset.capabilities.contextWindow } });
  const next = () => JSON.parse(importer('remaining'))[0];
  for (let wanted = next(); wanted; wanted = next()) {
    const { body } = await fetch(`${base}/${preset.model.modelId}/${wanted.file}`);
    for await (const bytes of body) model('push', importer('push', bytes));
    model('push', importer('endFile'));
  }
  model('finish');
  return {
    evaluate: (tokens, batch, wanted) => model({ evaluate: { tokens, batch, wanted } }),
    prompt: (messages) => JSON.parse(model({ prompt: messages })),
  };
}

/** A loaded build's logits at every step of a reference chat, fed the reference's own tokens. */
export function stepLogits(model, { promptIds, outputIds }) {
  return model.evaluate([...promptIds, ...outputIds.slice(0, -1)], 64, outputIds.length);
}

function logSoftmax(logits) {
  const highest = logits.reduce((a, b) => Math.max(a, b));
  const total = highest + Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - highest), 0));
  return Float64Array.from(logits, (logit) => logit - total);
}

const top = (values) => values.reduce((best, value, i) => (value > values[best] ? i : best), 0);

/**
 * Compares `logitsOf(chat)` with `oracle`, a Float32Array of all steps of all `chats`. Gives the mean
 * KL divergence from the oracle, the share of steps with the oracle's top token, and how many steps
 * miss a top token that leads by a logit or more in the reference.
 */
export async function compare(chats, oracle, logitsOf) {
  const steps = chats.reduce((sum, chat) => sum + chat.outputIds.length, 0);
  const width = oracle.length / steps;
  let [at, kl, agreed, sureMisses] = [0, 0, 0, 0];
  for (const chat of chats) {
    const logits = await logitsOf(chat);
    if (logits.length !== chat.outputIds.length * width) throw new Error(`${logits.length} logits`);
    chat.topLogprobs.forEach(([first, second], step) => {
      const truth = logSoftmax(oracle.subarray(at, at + width));
      const ours = logSoftmax(logits.subarray(step * width, (step + 1) * width));
      at += width;
      kl += truth.reduce((sum, p, i) => sum + Math.exp(p) * (p - ours[i]), 0);
      if (top(ours) === top(truth)) agreed++;
      if (first - second >= 1 && top(ours) !== chat.topIds[step][0]) sureMisses++;
    });
  }
  return { kl: kl / steps, agreement: agreed / steps, sureMisses };
}
