import { execFileSync } from 'node:child_process';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../scripts/processes.ts';

/** A wall clock for the processes that get `env`, through libfaketime. Their monotonic clocks stay true. */
export function steppingClock() {
  const file = join(tempFolder(), 'offset');
  let offset = 0;
  function step(seconds) {
    offset += seconds;
    writeFileSync(`${file}.next`, offset < 0 ? `${offset}` : `+${offset}`);
    renameSync(`${file}.next`, file);
  }
  step(0);
  const library = execFileSync('faketime', ['-m', 'now', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' });
  const env = {
    // Redis's own allocator reads the clock as it starts, which libfaketime does not survive.
    LD_PRELOAD: `${library.trim()} libc.so.6`,
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_NO_CACHE: '1',
    FAKETIME_DONT_FAKE_MONOTONIC: '1',
    NO_FAKE_STAT: '1',
  };
  return { env, step };
}
