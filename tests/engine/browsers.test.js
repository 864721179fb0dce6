// The engine and its cache in Firefox and in WebKit. Neither needs a driver, only a URL.
import { describe } from 'node:test';
import { otherBrowsers } from '../../scripts/other-browsers.ts';
import { needProgram } from '../support/programs.js';
import { runInPage } from './in-page.js';

for (const { name, needs, open } of otherBrowsers) {
  const { skip } = needs.map(needProgram).find(({ skip }) => skip) ?? {};
  describe(`the engine in ${name}`, { skip }, () =>
    runInPage(open, [
      ['cache', 'createWorkerEngine'],
      ['engine', 'createWorkerEngine'],
      ['client', 'createResumableClient'],
    ]),
  );
}
