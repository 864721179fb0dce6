// Runs one case of an in-page suite, wherever that is.

const shared = new Map();

/** `local` is `inbrowser/local`, `kind` the name of its factory under test, and `site` from site.js. */
export async function runCase(local, kind, site, run) {
  const models = (faults = '-') => `${site}/models/${faults}`;
  const options = { ...local.smollm2_135m, weightsBaseUrl: models() };
  const engines = [];
  try {
    await run({
      local,
      options,
      models,
      isolated: globalThis.crossOriginIsolated ?? true,
      requests: async () => (await fetch(`${site}/log`)).json(),
      create(changes) {
        engines.push(local[kind]({ ...options, ...changes }));
        return engines.at(-1);
      },
      get shared() {
        if (!shared.has(kind)) shared.set(kind, local[kind](options));
        return shared.get(kind);
      },
    });
  } finally {
    await Promise.all(engines.map((engine) => engine.dispose()));
  }
}
