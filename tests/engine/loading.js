// A load in a page of Chromium, as a test sees it from outside.
import { until } from './inside/check.js';

/** Starts to load `options`. `outcome` resolves with `{ state, code?, message? }`. */
export async function startLoad(page, options, kind = 'createWorkerEngine') {
  await page.evaluate(
    async ([options, kind]) => {
      window.local = await import('/pkg/dist/local.js');
      window.steps = [];
      window.engine = window.local[kind]({ ...options, onLoadProgress: (step) => window.steps.push(step) });
    },
    [options, kind],
  );
  const outcome = page.evaluate(() =>
    window.engine.ensureReady().then(
      () => ({ state: window.engine.state }),
      ({ code, message }) => ({ state: window.engine.state, code, message }),
    ),
  );
  // A test may close the page first.
  outcome.catch(() => {});
  const steps = () => page.evaluate(() => window.steps);
  const reports = (matches) =>
    until(async () => matches((await steps()).at(-1) ?? {}), `it reports ${matches}`, 60_000);
  return { outcome, steps, reports };
}

/** The outcome of loading `options`. */
export const load = async (...args) => (await startLoad(...args)).outcome;

export const READY = { state: 'ready' };
