// Asks the server for cases and runs them, so that a browser needs no driver: only this page's URL.
import * as local from '/pkg/dist/local.js';
import { runCase } from './context.js';

const uncaught = [];
addEventListener('error', ({ message }) => /on purpose/.test(message) || uncaught.push(message));
addEventListener('unhandledrejection', ({ reason }) => uncaught.push(String(reason)));

for (let failure = ''; ; ) {
  const { suite, name, kind } = await (await fetch('/next', { method: 'POST', body: failure })).json();
  const { cases } = await import(`./${suite}.js`);
  const run = runCase(local, kind, location.origin, cases[name]);
  failure = await run.then(
    () => uncaught.splice(0).join('\n'),
    (error) => `${error}\n${error.stack}`,
  );
}
