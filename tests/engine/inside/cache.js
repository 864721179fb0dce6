// The cache, in any browser and in Node.
import { equal, ok, read, rejection, user } from './check.js';

const hello = async (engine) => (await read(engine.generate(user('Hello'), { maxNewTokens: 8 }))).text;

export const cases = {
  async 'a model is inspected, resumed, cached, listed and deleted'({
    create,
    local,
    options,
    models,
    requests,
  }) {
    await local.deleteCachedModel(options);
    const cold = await local.inspectModel(options);
    equal([cold.cached, cold.downloadBytes], [false, 271_169_865]);
    ok(
      cold.weightBytes > 142e6 && cold.weightBytes < 144e6 && cold.memoryBytes > cold.weightBytes + 100e6,
      cold,
    );

    equal(
      (await rejection(create({ weightsBaseUrl: models('cut=0.5'), downloadRetryMs: 0 }).ensureReady())).code,
      'download_failed',
    );
    equal(
      (await local.listCachedModels()).map(({ complete }) => complete),
      [false],
    );
    const half = await local.inspectModel(options);
    ok(!half.cached && half.downloadBytes > 130e6 && half.downloadBytes < 140e6, half);

    let chosen;
    const before = (await requests()).length;
    const answer = await hello(
      create({ onLoadProgress: (step) => (chosen = step.phase === 'init' ? step : chosen) }),
    );
    const [rest, ...others] = (await requests()).slice(before);
    ok(others.length === 0 && rest.from > 130e6, rest);
    equal([cold.backend, cold.threads], [chosen.backend, chosen.threads]);

    const [entry] = await local.listCachedModels();
    equal([entry.model, entry.dtype, entry.complete], [options.model, 'q8', true]);
    ok(entry.bytes > cold.weightBytes && entry.bytes < cold.weightBytes + 3e6, entry);
    equal(await local.inspectModel(options), { ...cold, cached: true, downloadBytes: 0 });
    equal(await hello(create()), answer);
    equal((await requests()).length, before + 1);

    equal([await local.deleteCachedModel(entry), await local.deleteCachedModel(entry)], [true, false]);
    equal(await local.listCachedModels(), []);
  },
};
