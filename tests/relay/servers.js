// Real Redis and nginx servers on loopback.
import { execFileSync } from 'node:child_process';
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, startProcess, tempFolder } from '../../scripts/processes.ts';
import { needProgram } from '../support/programs.js';

export const redis = needProgram('redis-server');
export const nginx = needProgram('nginx');

/** Ends a process with the test. */
export async function during(t, starting) {
  const started = await starting;
  t.after(() => started.kill());
  return started;
}

/** A Redis that keeps nothing, unless `args` says otherwise. `command` runs redis-cli against it. */
export const startRedis = (...args) => startRedisWith({}, ...args);

/** The same, with `options` for its process. */
export async function startRedisWith(options, ...args) {
  const port = String(await freePort());
  const settings = ['--port', port, '--bind', '127.0.0.1', '--save', '', '--dir', tempFolder(), ...args];
  const server = await startProcess(redis.path, settings, /Ready to accept connections/, options);
  const cli = redis.path.replace(/server$/, 'cli');
  const command = (...words) => execFileSync(cli, ['-p', port, ...words], { encoding: 'utf8' }).trim();
  return Object.assign(server, { port, url: `redis://127.0.0.1:${port}`, command });
}

/** nginx with its default proxy settings, taking turns between `servers`. */
export function startNginx(...servers) {
  const addresses = servers.map(({ origin }) => `server ${new URL(origin).host} max_fails=0;`);
  return startNginxWith(
    (port) => `upstream localhost { ${addresses.join(' ')} }
      server { listen 127.0.0.1:${port}; location / { proxy_pass http://localhost; } }`,
  );
}

/** nginx with `site(port)` in its `http` block. */
export async function startNginxWith(site) {
  const [folder, port] = [tempFolder(), await freePort()];
  chmodSync(folder, 0o755);
  const temp = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; error_log stderr notice;
     events { worker_connections 4096; }
     http { access_log off; ${temp.join(' ')} ${site(port)} }`,
  );
  const server = await startProcess(
    nginx.path,
    ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'],
    /RLIMIT_NOFILE/,
  );
  const origin = `http://127.0.0.1:${port}`;
  return Object.assign(server, { origin, url: `${origin}/api/inference/job` });
}
