// Servers that tests and benchmarks start on loopback, and end by their handle.
import { type ChildProcess, type SpawnOptionsWithoutStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const children = new Set<ChildProcess>();
const folders: string[] = [];
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});

/** An empty folder that goes when the process does. */
export function tempFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'inbrowser-'));
  folders.push(folder);
  return folder;
}

const portsGiven = new Set<number>();

/** A free port below the range of outgoing connections, so that none takes it during a restart. */
export async function freePort(): Promise<number> {
  const port = 10_000 + Math.floor(Math.random() * 20_000);
  if (portsGiven.has(port)) return freePort();
  portsGiven.add(port);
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
export async function until<T>(check: () => T | Promise<T>, timeoutMs = 30_000): Promise<T> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(10)) {
    const result = await check();
    if (result) return result;
  }
  throw new Error(`Still false after ${timeoutMs} ms: ${check}`);
}

/** A process's resident memory, on Linux. */
export function megabytes({ pid }: Server): number {
  return Number(readFileSync(`/proc/${pid}/status`, 'utf8').match(/VmRSS:\s+(\d+)/)?.[1]) / 1024;
}

export interface Server {
  readonly pid: number | undefined;
  /** What all its runs have printed. */
  output: string;
  signal(name: NodeJS.Signals): void;
  /** Resolves to the exit code. Default: SIGKILL. */
  kill(name?: NodeJS.Signals): Promise<number | null>;
  /** Kills it if it runs, and runs the same command again. */
  restart(): Promise<void>;
}

/** Starts a program, and waits until its output matches `ready`. */
export async function startProcess(
  program: string,
  args: readonly string[],
  ready: RegExp,
  options: SpawnOptionsWithoutStdio = {},
): Promise<Server> {
  let child: ChildProcess | undefined;
  let exited = Promise.resolve<number | null>(null);
  const server: Server = {
    output: '',
    get pid() {
      return child?.pid;
    },
    signal: (name) => child?.kill(name),
    kill(name = 'SIGKILL') {
      child?.kill(name);
      return exited;
    },
    async restart() {
      await server.kill();
      const earlier = server.output.length;
      child = spawn(program, args, { ...options, env: { ...process.env, ...options.env } });
      children.add(child);
      for (const stream of [child.stdout, child.stderr])
        stream?.on('data', (text) => (server.output += text));
      let over = false;
      exited = once(child, 'close')
        .then(([code]) => code)
        .finally(() => (over = true));
      await until(() => over || ready.test(server.output.slice(earlier)), 60_000);
      if (over) throw new Error(`${program} exited with ${await exited}:\n${server.output}`);
    },
  };
  await server.restart();
  return server;
}
