// Either relay as a process of its own, with the same providers and settings.
import { createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, startProcess, tempFolder } from '../../scripts/processes.ts';
import { root, run, targetDir } from '../../scripts/shell.ts';

export { byHand, piece, scripted, startUpstream } from './upstream.js';

export const SERVER_KEY = 'sk-server-0123456789';
export const JWT_SECRET = 'a secret of at least thirty-two bytes';

let binary = process.env.INBROWSER_RELAY;

/** The path of `inbrowser-relay`. It is built first, unless INBROWSER_RELAY names one. */
export function relayBinary() {
  if (!binary) run('cargo', ['build', '--quiet', '--package', 'inbrowser-relay']);
  binary ??= join(targetDir, 'debug', 'inbrowser-relay');
  return binary;
}

/** An HS256 token. It is good for an hour unless `claims` says otherwise. */
export function token(claims, { secret = JWT_SECRET, alg = 'HS256' } = {}) {
  const parts = [{ alg }, { exp: Date.now() / 1000 + 3600, ...claims }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
  return `${signed}.${createHmac('sha256', secret).update(signed).digest('base64url')}`;
}

/**
 * Starts the binary (`native`) or `createRelay` (`js`). All providers call `upstream`: `mock` is
 * keyless, `byok` needs a key, `managed` has SERVER_KEY, `picky` allows only the model `small`, and
 * `ollama` allows only the upstream's origin.
 *
 * Options: `upstream`; `store` as in the config file (default: a new SQLite file, or memory for
 * `js`); `limits` in camelCase; `auth: true` for callers by `token`; `corsOrigins`; `redisClient`
 * (`redis` or `ioredis`); `more` lines of the config file; `env`; `wrapper`, a command to run it under. The result is that of
 * `startProcess`, plus `origin`, `url` (where jobs start), `folder` and `stop()`.
 */
export async function startRelay(kind, { wrapper = [], env, ...options }) {
  const [folder, port] = [tempFolder(), await freePort()];
  const settings = { limits: {}, corsOrigins: [], ...options, upstream: options.upstream.origin, port };
  const config = join(folder, 'relay.toml');
  if (kind === 'native') writeFileSync(config, toml(settings));
  const command =
    kind === 'native'
      ? [relayBinary(), '--config', config]
      : [process.execPath, join(root, 'tests/support/relay-server.js'), JSON.stringify(settings)];
  const [program, ...args] = [...wrapper, ...command];
  const relay = await startProcess(program, args, /Listening on/, {
    cwd: folder,
    env: { SERVER_KEY, JWT_SECRET, ...env },
  });
  const origin = `http://127.0.0.1:${port}`;
  return Object.assign(relay, { folder, origin, url: `${origin}/api/inference/job`, stop: relay.kill });
}

function toml({ port, upstream, store = 'sqlite:relay.db', limits, auth, corsOrigins, more = '' }) {
  const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const openai = `kind = "openai-compat", base_url = "${upstream}/v1"`;
  return `
    listen = "127.0.0.1:${port}"
    store = ${JSON.stringify(store)}
    cors_origins = ${JSON.stringify(corsOrigins)}
    ${auth ? 'auth = { jwt_secret_env = "JWT_SECRET" }' : 'allow_anonymous = true'}
    limits = { ${Object.entries(limits).map(([name, value]) => `${snakeCase(name)} = ${value}`)} }
    ${more}
    [providers]
    mock = { ${openai}, keyless = true }
    byok = { ${openai} }
    managed = { ${openai}, api_key_env = "SERVER_KEY" }
    picky = { ${openai}, keyless = true, models = ["small"] }
    ollama = { kind = "ollama", allowed_urls = ["${upstream}"] }`;
}
