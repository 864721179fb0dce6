// The demo with its smallest model at hand, and what a visitor does in it.
import { after } from 'node:test';
import { smollm2_135m } from 'inbrowser/local';
import { fetchModel } from '../../scripts/models.ts';
import { openPage } from '../support/page.js';
import { startDemo, startProxy } from './demo.js';

await fetchModel(smollm2_135m.model);
export const demo = await startDemo();
after(() => demo.kill('SIGTERM'));

export const CAPITAL = 'What is the capital of France?';
export const LONG = 'Write a very long story about a lighthouse keeper.';

/** A finished turn, as the first release saved it. */
export function savedTurn(question, answer, place) {
  return { question, answer, source: { place, model: 'SmolLM2 135M' }, note: '9 tokens' };
}

/** The texts of a start's messages. */
export const promptOf = (start) => start.postDataJSON().messages.map(({ text }) => text);

/** A visitor at `page`. `starts` lists the page's requests for a job. */
export function visitorAt(page) {
  page.setDefaultTimeout(90_000);
  const last = page.locator('article').last();
  const starts = [];
  page.on('request', (request) => request.method() === 'POST' && starts.push(request));
  return {
    page,
    starts,
    button: (name) => page.getByRole('button', { name, exact: true }),
    choose: (name) => page.getByRole('radio', { name }).check(),
    see: (text) => page.getByText(text).first().waitFor(),
    questions: () => page.locator('.question').allTextContents(),
    async ask(text) {
      await page.getByLabel('Message').fill(text);
      await page.keyboard.press('Enter');
    },
    /** The last turn, once it has ended. */
    async turn() {
      await last.and(page.locator('[aria-busy=false]')).waitFor();
      const [answer, error, place, note] = await last
        .locator('.answer, .error, .place, .note')
        .allTextContents();
      return { answer, error, place, note };
    },
    /** Reloads the page with a session in the first release's format. */
    async restore(mode, turns) {
      const saved = JSON.stringify({ mode, model: 'SmolLM2 135M', turns });
      await page.evaluate((saved) => sessionStorage.setItem('inbrowser-demo-v1', saved), saved);
      await page.reload();
    },
  };
}

/** A visitor with a new browser, behind a proxy of their own. `address` may rename its origin. */
export async function openDemo(t, address = (origin) => origin) {
  const proxy = await startProxy(t, demo.origin);
  return { proxy, ...visitorAt(await openPage(t, address(proxy.origin))) };
}

/** Stands in for the relay, and answers every job of `page` with `events`. */
export async function scriptRelay(page, events) {
  const body = `: stream-open\n\n${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('')}data: [DONE]\n\n`;
  await page
    .context()
    .route('**/job', (route) => route.fulfill({ status: 201, json: { jobId: 'scripted' } }));
  await page
    .context()
    .route('**/stream?*', (route) => route.fulfill({ contentType: 'text/event-stream', body }));
}

/** The events of an answer whose prompt had `promptTokens`. */
export function answerOf(text, promptTokens = 30) {
  return [
    { kind: 'text', text },
    { kind: 'usage', usage: { promptTokens, outputTokens: 1 }, finishReason: 'stop' },
  ];
}
