// The examples of the relay's pages, run as written but for their ports.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { promisify } from 'node:util';
import { freePort, startProcess } from '../../scripts/processes.ts';
import { firstExample } from '../support/docs.js';
import { needProgram } from '../support/programs.js';
import { JWT_SECRET, relayBinary, scripted, startRelay, startUpstream, token } from '../support/relay.js';
import { appFolder } from './app.js';
import { nginx, redis, startNginxWith, startRedis } from './servers.js';
import { answer, follow, parse, replay, start, startWithCall } from './wire.js';

const run = promisify(execFile);
const curl = needProgram('curl');

const upstream = await startUpstream();
after(upstream.close);

/** Saves an example of docs/relay.md as `file`, and runs `command` on it. */
async function serveExample(t, language, file, ...command) {
  const [cwd, port] = [appFolder(), await freePort()];
  const example = firstExample('relay.md', language).replaceAll('8787', port);
  writeFileSync(join(cwd, file), example.replace('http://127.0.0.1:8080', upstream.origin));
  const env = { MY_KEY: 'sk-from-the-docs', JWT_SECRET };
  const server = await startProcess(command[0], [...command.slice(1), file], /Listening on/, { cwd, env });
  t.after(() => server.kill());
  return port;
}

test("the protocol's example prints what the page shows, against the Express example", {
  skip: curl.skip,
}, async (t) => {
  const port = await serveExample(t, 'js', 'server.mjs', process.execPath);
  const called = upstream.nextCall();
  const env = { PATH: process.env.PATH, RELAY: `http://127.0.0.1:${port}` };
  const printed = run('sh', ['-c', firstExample('protocol.md', 'sh')], { env });
  const call = await called;
  call.send('hello');
  call.finish();
  assert.equal((await printed).stdout, firstExample('protocol.md', 'text'));
  assert.equal(call.key, 'sk-from-the-docs');
});

test('the config file example streams through the nginx example', { skip: nginx.skip }, async (t) => {
  const relayPort = await serveExample(t, 'toml', 'relay.toml', relayBinary(), '--config');
  const location = firstExample('relay.md', 'nginx').replace('8787', relayPort);
  const front = await startNginxWith((port) => `server { listen 127.0.0.1:${port}; ${location} }`);
  t.after(() => front.kill());

  const headers = { authorization: `Bearer ${token({ sub: 'ann' })}` };
  const { call, job } = await startWithCall(front, upstream, { ...scripted({}), provider: 'local' }, headers);
  const stream = await follow(job, { headers });
  call.send('first');
  assert.equal((await stream.take(1))[0].text, 'first');
  assert.equal(call.key, 'sk-from-the-docs');
});

test('the Redis example reads a job that the binary ran', { skip: redis.skip }, async (t) => {
  const store = await startRedis();
  const other = await startRelay('native', { upstream, store: store.url });
  t.after(() => Promise.all([other.stop(), store.kill()]));
  const job = await start(other, scripted({ count: 2 }));
  await replay(job);

  const reading = `console.log(await (await relay.fetch(new Request('${job}/stream'))).text()); redis.destroy();`;
  const program = ['--input-type=module', '--eval', firstExample('redis.md') + reading];
  const { stdout } = await run(process.execPath, program, {
    cwd: appFolder(),
    env: { REDIS_URL: store.url },
  });
  assert.deepEqual(parse(stdout), answer(2));
});
