// The engine and its cache in Firefox and in WebKit. Neither needs a driver, only a URL.
import { describe } from 'node:test';
import { otherBrowsers } from '../../scripts/other-browsers.ts';
import { needProgram } from '../support/programs.js';
import { runInPage } from './in-page.js';

// WebKitGTK 2.50 corrupts running WebAssembly when a background compile ends (docs/engine.md has the
// cause). The browser inherits this, and then waits for the same compilers.
process.env.JSC_useConcurrentJIT = '0';

for (const { name, needs, open } of otherBrowsers) {
  const { skip } = needs.map(needProgram).find(({ skip }) => skip) ?? {};
  describe(`the engine in ${name}`, { skip }, () =>
    runInPage(open, [
      ['cache', 'createWorkerEngine'],
      ['engine', 'createWorkerEngine'],
      ['many', 'createWorkerEngine', /saved|priority/],
      ['client', 'createResumableClient'],
    ]),
  );
}
