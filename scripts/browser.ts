import { existsSync } from 'node:fs';
import { type Browser, chromium } from 'playwright-core';
import { findProgram } from './programs.ts';
import { run } from './shell.ts';

const QUIET = ['--disable-quic', '--disable-background-networking', '--disable-component-update'];

/** The path of Chromium: `$CHROMIUM`, an installed one, or one that is installed now. */
export function chromiumPath(): string {
  const find = (): string | undefined =>
    process.env.CHROMIUM ??
    findProgram('chromium', 'chromium-browser', 'google-chrome') ??
    [chromium.executablePath()].find(existsSync);
  if (!find()) {
    if (process.getuid?.() === 0 && findProgram('apt-get')) {
      run('apt-get', ['update']);
      run('apt-get', ['install', '--yes', 'chromium']);
    } else {
      run('playwright-core', ['install', 'chromium']);
    }
  }
  const path = find();
  if (!path) throw new Error('No Chromium was found. Install one, or set CHROMIUM to its path.');
  return path;
}

/** Starts headless Chromium. Playwright turns the back-forward cache off, unless it is asked for here. */
export function launchChromium(
  args: readonly string[] = [],
  { backForwardCache = false } = {},
): Promise<Browser> {
  return chromium.launch({
    executablePath: chromiumPath(),
    args: [...QUIET, ...args],
    ignoreDefaultArgs: backForwardCache ? ['--disable-back-forward-cache'] : [],
  });
}
