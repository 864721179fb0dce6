// Registers the suites of inside/ as tests that run in a browser.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { text } from 'node:stream/consumers';
import { after, before, test } from 'node:test';
import { smollm2_135m } from 'inbrowser/local';
import { fetchModel } from '../../scripts/models.ts';
import { flakyRelay } from './flaky-relay.js';
import { startSite } from './site.js';

/**
 * `open(url)` starts a browser and returns the function that ends it. Each of `runs` is
 * `[suite, kind, only?]`: a module's name, the engine factory's, and a pattern for the cases.
 */
export async function runInPage(open, runs, { isolated = true } = {}) {
  const page = new EventEmitter();
  const routes = {
    run: (_, response) =>
      response
        .setHeader('content-type', 'text/html')
        .end('<!doctype html><script type="module" src="/tests/engine/inside/page.js"></script>'),
    api: flakyRelay(),
    next: async (request, response) => page.emit('asks', await text(request), response),
  };
  let site, close, asking;
  before(async () => {
    await fetchModel(smollm2_135m.model);
    site = await startSite({ isolated, routes });
    asking = once(page, 'asks');
    close = await open(`${site.url}/run`);
  });
  after(async () => {
    await close?.();
    site?.close();
  });

  for (const [suite, kind, only = /./] of runs) {
    const { cases } = await import(`./inside/${suite}.js`);
    for (const name of Object.keys(cases).filter((name) => only.test(name))) {
      test(`${kind}: ${name}`, { timeout: 120_000 }, async () => {
        const [, response] = await asking;
        asking = once(page, 'asks');
        response.end(JSON.stringify({ suite, name, kind }));
        assert.equal((await asking)[0], '');
      });
    }
  }
}
