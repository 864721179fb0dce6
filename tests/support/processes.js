// Servers that tests start on loopback, and end by their handle.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const children = new Set();
const folders = [];
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});

/** An empty folder that goes when the process does. */
export function tempFolder() {
  folders.push(mkdtempSync(join(tmpdir(), 'inbrowser-')));
  return folders.at(-1);
}

/**
 * A port that is free now. It is below the range of outgoing connections, so none of those takes it
 * while its server restarts. Redis Cluster also uses the port 10,000 above.
 */
export async function freePort() {
  const port = 10_000 + Math.floor(Math.random() * 10_000);
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch {
    return freePort();
  }
  await once(server.close(), 'close');
  return port;
}

/** Resolves to the first truthy result of `check`. */
export async function until(check, timeoutMs = 30_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(10)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`Still false after ${timeoutMs} ms: ${check}`);
}

/**
 * Starts a program, and waits until its output matches `ready`. `kill(signal?)` resolves to its exit
 * code, `restart()` runs the same command again, and `output` holds what every run has printed.
 */
export async function startProcess(program, args, ready, options = {}) {
  let child;
  let exited;
  const handle = {
    output: '',
    get pid() {
      return child.pid;
    },
    signal: (name) => child.kill(name),
    async kill(name = 'SIGKILL') {
      child.kill(name);
      return (await exited)[0];
    },
    async restart() {
      if (child) await handle.kill();
      const earlier = handle.output.length;
      child = spawn(program, args, { ...options, env: { ...process.env, ...options.env } });
      children.add(child);
      exited = once(child, 'close');
      for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (handle.output += text));
      let over = false;
      exited.finally(() => (over = true));
      await until(() => over || ready.test(handle.output.slice(earlier)), 60_000);
      if (over) throw new Error(`${program} exited with ${child.exitCode}:\n${handle.output}`);
    },
  };
  await handle.restart();
  return handle;
}
