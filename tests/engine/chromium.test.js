import { describe } from 'node:test';
import { launchChromium } from '../../scripts/browser.ts';
import { runInPage } from './in-page.js';

async function open(url) {
  const browser = await launchChromium();
  await (await browser.newPage()).goto(url);
  return () => browser.close();
}

describe('the engine in Chromium', () =>
  runInPage(open, [
    ['cache', 'createWorkerEngine'],
    ['engine', 'createWorkerEngine'],
    ['engine', 'createEngine'],
    ['many', 'createWorkerEngine'],
    ['worker', 'createWorkerEngine'],
    ['sessions', 'createWorkerEngine'],
  ]));

describe('the engine in Chromium, with no cross-origin isolation', () =>
  runInPage(open, [['engine', 'createWorkerEngine', /abort|threads/]], { isolated: false }));
