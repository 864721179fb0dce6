// A tab that Playwright does not drive. Playwright keeps its own pages visible, so they never freeze.
import { EventEmitter, once } from 'node:events';
import { until } from './inside/check.js';

/** Opens `url` in the default profile of `browser`. `evaluate` is like a Playwright page's. */
export async function openFreezableTab(browser, url) {
  const devtools = await browser.newBrowserCDPSession();
  const { targetId } = await devtools.send('Target.createTarget', { url });
  const { sessionId } = await devtools.send('Target.attachToTarget', { targetId, flatten: false });
  const replies = new EventEmitter();
  devtools.on('Target.receivedMessageFromTarget', ({ message }) => {
    const reply = JSON.parse(message);
    replies.emit(String(reply.id), reply);
  });

  let id = 0;
  async function send(method, params) {
    const message = JSON.stringify({ id: ++id, method, params });
    const sent = devtools.send('Target.sendMessageToTarget', { sessionId, message });
    const [[{ result, error = result.exceptionDetails }]] = await Promise.all([
      once(replies, String(id)),
      sent,
    ]);
    if (error) throw new Error(JSON.stringify(error));
    return result;
  }
  async function evaluate(run, argument) {
    const expression = `(${run})(${JSON.stringify(argument)})`;
    return (await send('Runtime.evaluate', { expression, awaitPromise: true, returnByValue: true })).result
      .value;
  }
  await until(
    () => evaluate((url) => location.origin === url, url).catch(() => false),
    'the tab has loaded',
    60_000,
  );
  return { evaluate, setState: (state) => send('Page.setWebLifecycleState', { state }) };
}
