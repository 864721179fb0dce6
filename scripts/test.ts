// Runs every suite: Rust natively, then each `*.test.js` under tests/.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { root, run, targetDir } from './shell.ts';

run('cargo', ['test', '--workspace'], {}, true);

const suites = readdirSync(join(root, 'tests'), { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.test.js'))
  .map((file) => join('tests', file))
  .sort();
// One file at a time: most of them keep a core busy, and some assert deadlines.
run(
  'node',
  ['--import', 'tsx', '--test', '--test-concurrency=1', '--test-reporter=spec', ...suites],
  // `cargo test` has just built it.
  { INBROWSER_RELAY: join(targetDir, 'debug', 'inbrowser-relay') },
  true,
);
