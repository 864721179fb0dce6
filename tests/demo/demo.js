// The demo's server as a process, behind a proxy that can hold its answers back.
import { request as forward } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { startProcess } from '../../scripts/processes.ts';
import { listen } from '../../scripts/serve.ts';
import { root } from '../../scripts/shell.ts';

/** Runs www/server.ts, and resolves to its process and `origin`. */
export async function startDemo(env) {
  const server = await startProcess(
    process.execPath,
    ['scripts/run.js', 'www/server.ts'],
    /demo is at \S+\n/,
    {
      cwd: root,
      env: { PORT: '0', ...env },
    },
  );
  return Object.assign(server, { origin: server.output.match(/demo is at (\S+)/)[1] });
}

/**
 * After `hold(pattern, bytes)`, a response whose URL matches stalls at that length, until the function
 * that it returns is called. So a test acts in mid-answer or mid-download, however fast the machine is.
 */
export async function startProxy(t, target) {
  const holds = [];
  const requests = [];
  async function* held(url, body) {
    const { bytes = Infinity, released } = holds.find(({ pattern }) => pattern.test(url)) ?? {};
    let sent = 0;
    for await (const chunk of body) {
      const room = Math.max(0, bytes - sent);
      sent += chunk.length;
      yield chunk.subarray(0, room);
      if (chunk.length > room) yield released.then(() => chunk.subarray(room));
    }
  }
  const { origin, close } = await listen((request, response) => {
    const { url, method, headers } = request;
    requests.push({ url, method, headers });
    // Like most proxies, this one names its target in `Host`.
    const { host } = new URL(target);
    const upstream = forward(target + url, { method, headers: { ...headers, host } }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      response.on('close', () => answer.destroy());
      pipeline(held(url, answer), response).catch(() => {});
    });
    request.pipe(upstream.on('error', () => response.destroy()));
  });
  t.after(close);
  return {
    origin,
    requests,
    close,
    hold(pattern, bytes) {
      let release;
      holds.push({ pattern, bytes, released: new Promise((resolve) => (release = resolve)) });
      return release;
    },
  };
}
