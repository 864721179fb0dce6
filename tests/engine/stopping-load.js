// A program that loads the model of its first argument, and prints `ready`.
//
// With `signal`, `call`, `path` and `nth` in its second, it prints `stopping` and sends itself that
// signal just before the `nth` time that it makes that call of `node:fs` with a matching path.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { createEngine } from 'inbrowser/local';

const [options, stop] = process.argv.slice(2).map((json) => JSON.parse(json));
if (stop) {
  const owner = stop.call.endsWith('Sync') ? fs : fs.promises;
  const real = owner[stop.call];
  let left = stop.nth;
  owner[stop.call] = (...args) => {
    if (args.some((arg) => new RegExp(stop.path).test(arg)) && --left === 0) {
      fs.writeSync(1, 'stopping\n');
      process.kill(process.pid, stop.signal);
    }
    return real(...args);
  };
  syncBuiltinESMExports();
}
await createEngine(options).ensureReady();
console.log('ready');
