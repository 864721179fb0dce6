// Builds and starts each contestant. A server and its Redis share core 0.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { freePort, type Server, startProcess, tempFolder } from '../../scripts/processes.ts';
import { root, run, targetDir } from '../../scripts/shell.ts';
import { startUpstream } from './source.ts';

export interface Contestant {
  name: string;
  /** `binary`, `library` or a server of node-server.ts. */
  program: string;
  /** Whether it reads an HTTP upstream. Otherwise the source is in its process. */
  http?: boolean;
  store: 'sqlite' | 'redis' | 'folder' | 'memory';
  mostJobs?: number;
}

export const contestants: readonly Contestant[] = [
  { name: 'native, SQLite', program: 'library', store: 'sqlite' },
  { name: 'native, Redis', program: 'library', store: 'redis' },
  { name: 'binary, SQLite, HTTP upstream', program: 'binary', store: 'sqlite', http: true },
  { name: 'binary, Redis, HTTP upstream', program: 'binary', store: 'redis', http: true },
  { name: 'createRelay, memory', program: 'inbrowser', store: 'memory' },
  { name: 'createRelay, Redis', program: 'inbrowser', store: 'redis' },
  { name: 'createRelay, memory, HTTP upstream', program: 'inbrowser', store: 'memory', http: true },
  { name: 'resumable-stream, through Redis', program: 'resumable-stream', store: 'redis' },
  { name: "resumable-stream, producer's connection", program: 'resumable-stream-own', store: 'redis' },
  // With 1,000 streams it crashes in its pool of open files, which holds 100.
  { name: '@durable-streams/server', program: 'durable-streams', store: 'folder', mostJobs: 100 },
  { name: 'node:http, no log', program: 'bare', store: 'memory' },
];

export interface Running {
  /** Where jobs start. */
  url: string;
  folder: string;
  processes: Server[];
  stop(): Promise<void>;
}

// Inside the checkout, where its imports resolve.
const nodeServer = join(root, 'target', 'bench', 'node-server.js');

export async function buildContestants(): Promise<void> {
  run('cargo', ['build', '--release', '--package', 'inbrowser-relay', '--bins', '--example', 'paced']);
  // Compiled ahead, so that no TypeScript loader counts as a contestant's memory.
  const entryPoints = [join(root, 'bench', 'relay', 'node-server.ts')];
  await build({ entryPoints, outfile: nodeServer, bundle: true, packages: 'external', format: 'esm' });
}

export async function launch(
  { program, store, http }: Contestant,
  retentionMs = 86_400_000,
): Promise<Running> {
  const [folder, port, redisPort] = [tempFolder(), String(await freePort()), String(await freePort())];
  const processes: Server[] = [];
  const start = async (ready: RegExp, ...command: string[]): Promise<void> => {
    const options = { cwd: folder, env: { LIMITS: JSON.stringify({ retentionMs }) } };
    processes.push(await startProcess('taskset', ['--cpu-list', '0', ...command], ready, options));
  };
  if (store === 'redis')
    await start(/Ready/, 'redis-server', '--bind', '127.0.0.1', '--port', redisPort, '--save', '');
  const place = store === 'redis' ? `redis://127.0.0.1:${redisPort}` : join(folder, store);

  const upstream = http ? await startUpstream() : undefined;
  if (program === 'binary') {
    const config = `
      listen = "127.0.0.1:${port}"
      store = "${store === 'sqlite' ? 'sqlite:' : ''}${place}"
      limits.retention_ms = ${retentionMs}
      providers.paced = { kind = "openai-compat", base_url = "${upstream?.url}", keyless = true }`;
    writeFileSync(join(folder, 'relay.toml'), config);
    await start(/Listening/, join(targetDir, 'release', 'inbrowser-relay'), '--config', 'relay.toml');
  } else if (program === 'library') {
    await start(/Listening/, join(targetDir, 'release', 'examples', 'paced'), port, place);
  } else {
    await start(/Listening/, process.execPath, nodeServer, program, port, place, upstream?.url ?? '');
  }
  const stop = async (): Promise<void> => {
    await Promise.all(processes.map((server) => server.kill()));
    upstream?.close();
  };
  return { url: `http://127.0.0.1:${port}/api/inference/job`, folder, processes, stop };
}
