// What only the binary has: its command line, its config file, JWTs and the operator's routes.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { startProcess, tempFolder } from '../../scripts/processes.ts';
import {
  byHand,
  JWT_SECRET,
  relayBinary,
  scripted,
  startRelay,
  startUpstream,
  token,
} from '../support/relay.js';
import { answer, assertRefused, follow, metric, post, replay, start, startWithCall } from './wire.js';

const upstream = await startUpstream();
after(upstream.close);

const env = { JWT_SECRET, SHORT: 'short' };

function folderWith(config) {
  const cwd = tempFolder();
  writeFileSync(join(cwd, 'relay.toml'), config);
  return cwd;
}

function complaint(config, file = 'relay.toml') {
  const options = { cwd: folderWith(config), env, encoding: 'utf8', timeout: 30_000 };
  const { status, stderr } = spawnSync(relayBinary(), ['--config', file], options);
  assert.equal(status, 1, stderr);
  return stderr;
}

async function launch(t, config) {
  const cwd = folderWith(config);
  const relay = await startProcess(relayBinary(), ['--config', 'relay.toml'], /Listening on \S+\n/, {
    cwd,
    env,
  });
  t.after(() => relay.kill());
  return { cwd, url: `${relay.output.match(/Listening on (\S+)/)[1]}/api/inference/job` };
}

test('--help says how to run it', () => {
  const { status, stdout } = spawnSync(relayBinary(), ['--help'], { encoding: 'utf8' });
  assert.equal(status, 0);
  assert.match(stdout, /--config <FILE>.*127\.0\.0\.1:8787/s);
});

test('a mistake in the config file is named with its line', () => {
  const provider = '[providers.mine]\nkind = "gemini"\n';
  const cases = [
    ['\nlisten = 127.0.0.1', /line 2: /],
    ['\r\n\r\nlisen = ""', /line 3: unknown field `lisen`.*`listen`/],
    ['store = "postgres://me:hunter2@db"', /line 1: expected "sqlite:FILE"/],
    ['cors_origins = ["*"]', /line 1: expected an origin/],
    ['[limits]\nping_ms = 0', /line 2: expected a time/],
    ['[providers.mine]\nkind = "gpt"', /line 2: expected one of .*`openai-compat`/],
    [`${provider}base_url = "localhost:1"`, /line 3: expected a URL/],
    [`${provider}api_key_env = "UNSET_KEY"`, /line 3: the environment variable UNSET_KEY is not set/],
    [`${provider}api_key_env = "sk-hunter2"`, /line 3: expected the name of an environment variable/],
    [`\n${provider}api_key_env = "SHORT"\nkeyless = true`, /line 2: set `keyless` or `api_key_env`/],
    ['[auth]\njwt_secret_env = "SHORT"', /line 2: the JWT secret is under 32 bytes/],
    ['store = "sqlite:no/such/folder.db"', /Cannot open the store/],
    ['store = "sqlite:relay.toml"', /Cannot open the store.*not a database/],
    [`listen = "${new URL(upstream.origin).host}"`, /Cannot listen on .*Change `listen`/],
  ];
  for (const [config, message] of cases) {
    assert.match(complaint(config), message);
    assert.doesNotMatch(complaint(config), /hunter2/);
  }
  assert.match(complaint('', 'missing.toml'), /Cannot read missing.toml/);
});

test('a key that is typed in the wrong place is never printed', () => {
  const top = [
    'listen',
    'store',
    'store_env',
    'memory_store_bytes',
    'cors_origins',
    'allowed_hosts',
    'allow_anonymous',
    'log_level',
    'providers',
    'auth',
    'limits',
  ];
  const provider = [
    'base_url',
    'api_key_env',
    'keyless',
    'models',
    'allowed_urls',
    'max_attempts',
    'timeout_ms',
  ];
  for (const key of ['sk-ant-hunter2, expected x', 'AKIAHUNTER2X9', 'gsk_hunter2']) {
    const configs = [
      ...[...top, 'providers.mine', 'providers.mine.kind', 'limits.lease_ms', 'auth.jwt_secret_env'].map(
        (name) => `${name} = "${key}"`,
      ),
      ...provider.map((name) => `[providers.mine]\nkind = "ollama"\n${name} = "${key}"`),
      ...['', '[limits]\n'].map((table) => `${table}"${key}" = true`),
      `store = ${key}`,
    ];
    for (const config of configs) assert.doesNotMatch(complaint(config), /hunter2/i, config);
  }
});

test("on any address, a provider that needs no caller's key is served only to the allowed hosts", async (t) => {
  const providers = `providers.mock = { kind = "openai-compat", base_url = "${upstream.origin}", keyless = true }`;
  // This is loopback in a form that the relay takes for a public address.
  const { url } = await launch(t, `listen = "[::ffff:127.0.0.1]:0"\n${providers}`);
  const statusAt = async (host) => {
    const headers = { host, 'content-type': 'application/json' };
    const sent = request(url.replace('[::ffff:127.0.0.1]', '127.0.0.1'), {
      method: 'POST',
      headers,
      agent: false,
    });
    return (await once(sent.end(JSON.stringify(scripted({ count: 0 }))), 'response'))[0].resume().statusCode;
  };
  assert.deepEqual([await statusAt('rebound.example'), await statusAt('localhost')], [403, 201]);
  assert.match(complaint('allowed_hosts = ["https://app.example"]'), /allowed host must be a name/);
});

test("it refuses to spend the operator's money on strangers, and names both fixes", () => {
  for (const provider of [
    'kind = "gemini"\napi_key_env = "SHORT"',
    'kind = "claude-cli"\nclaude_path = "/nowhere"',
  ]) {
    assert.match(complaint(`[providers.mine]\n${provider}`), /"mine".*`\[auth\]`.*`allow_anonymous = true`/);
  }
});

test('by default it serves the HTTP providers, bring-your-own-key, on SQLite; a BOM is fine', async (t) => {
  const relay = await launch(t, '\ufefflisten = "127.0.0.1:0"\r\n');
  const known = /only anthropic, gemini, ollama, openai-compat, openrouter\.$/;
  await assertRefused(post(relay, { ...byHand, provider: 'claude-cli' }), 400, 'bad_request', known);
  await assertRefused(post(relay, { ...byHand, provider: 'gemini' }), 400, 'bad_request', /your own key/);
  await assertRefused(
    post(relay, { ...byHand, provider: 'ollama', apiKey: upstream.origin }),
    400,
    'bad_request',
    /URL/,
  );
  assert.ok(existsSync(join(relay.cwd, 'relay.db')));
});

test('a JWT needs the pinned algorithm, the secret, a subject and a time that holds', async (t) => {
  const auth = '[auth]\njwt_secret_env = "JWT_SECRET"\nissuer = "us"\naudience = "relay"';
  const relay = await launch(t, `listen = "127.0.0.1:0"\n${auth}`);
  const good = { sub: 'ann', iss: 'us', aud: ['app', 'relay'] };
  const status = async (jwt) => (await post(relay, {}, { authorization: `Bearer ${jwt}` })).status;
  assert.equal(await status(token(good)), 400);
  assert.equal(await status(token({ ...good, aud: 'relay' })), 400);
  const wrong = [
    { sub: undefined },
    { sub: '' },
    { exp: undefined },
    { exp: 1 },
    { nbf: 1e11 },
    { iss: 'them' },
    { iss: undefined },
    { aud: 'app' },
    { aud: undefined },
  ];
  const refused = [
    ...wrong.map((claims) => token({ ...good, ...claims })),
    token(good, { secret: 'another' }),
    token(good, { alg: 'HS512' }),
    token(good, { alg: 'none' }).replace(/[^.]+$/, ''),
    'nonsense',
  ];
  for (const jwt of refused) assert.equal(await status(jwt), 401, jwt);
  assert.equal(await status(token({ ...good, exp: Math.floor(Date.now() / 1000) })), 401);
});

test('CORS answers only the listed origins', async (t) => {
  const relay = await startRelay('native', { upstream, auth: true, corsOrigins: ['https://app.example/'] });
  t.after(() => relay.stop());
  const asked = {
    'access-control-request-method': 'POST',
    'access-control-request-headers': 'idempotency-key',
  };
  const preflight = async (origin) =>
    (await fetch(relay.url, { method: 'OPTIONS', headers: { origin, ...asked } })).headers;
  const listed = await preflight('https://app.example');
  assert.equal(listed.get('access-control-allow-origin'), 'https://app.example');
  assert.equal(listed.get('access-control-allow-headers'), 'idempotency-key');
  assert.equal((await preflight('https://app.example.net')).get('access-control-allow-origin'), null);
  const { status, headers } = await post(relay, byHand, { origin: 'https://app.example' });
  assert.deepEqual([status, headers.get('access-control-expose-headers')], [401, 'retry-after']);
});

test('it retries a passing failure before any content, and counts what it does', async (t) => {
  const relay = await startRelay('native', { upstream });
  t.after(() => relay.stop());
  const { call, job } = await startWithCall(relay, upstream, byHand);
  const retried = upstream.nextCall();
  call.response.writeHead(503, { 'retry-after': '0' }).end();
  (await retried).finish();
  assert.deepEqual(await replay(job), answer(0));
  await replay(await start(relay, scripted({ count: 4 })));
  await follow(await start(relay, byHand));

  const expected = {
    jobs_running: 1,
    readers: 1,
    jobs_started_total: 3,
    'jobs_ended_total{state="done"}': 2,
    events_total: 6,
  };
  for (const [name, value] of Object.entries(expected)) assert.equal(await metric(relay, name), value, name);
  assert.equal(await (await fetch(`${relay.origin}/healthz`)).text(), 'ok');
});
