// The engine and its cache in Firefox and in WebKit. Neither needs a driver, only a URL.
import { describe } from 'node:test';
import { otherBrowsers } from '../../scripts/other-browsers.ts';
import { needProgram } from '../support/programs.js';
import { runInPage } from './in-page.js';

// WebKitGTK 2.50 corrupts running WebAssembly when a background compile ends (docs/engine.md has the
// cause). With this it uses the same compilers, and waits for them.
const FOREGROUND_COMPILES = { JSC_useConcurrentJIT: '0' };

for (const { name, needs, open } of otherBrowsers) {
  const { skip } = needs.map(needProgram).find(({ skip }) => skip) ?? {};
  describe(`the engine in ${name}`, { skip }, () =>
    runInPage(
      (url) => open(url, FOREGROUND_COMPILES),
      [
        ['cache', 'createWorkerEngine'],
        ['engine', 'createWorkerEngine'],
        ['client', 'createResumableClient'],
      ],
    ),
  );
}
