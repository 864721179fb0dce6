// Each adapter inside the real framework.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { after, before, describe, test } from 'node:test';
import compression from 'compression';
import express from 'express';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';
import { freePort, startProcess, until } from '../../scripts/processes.ts';
import { listen } from '../../scripts/serve.ts';
import { byHand, startUpstream } from '../support/relay.js';
import { appFolder } from './app.js';
import { testResuming } from './resuming.js';
import { assertRefused, cancel, follow, post, start } from './wire.js';

const upstream = await startUpstream();
after(upstream.close);

async function startExpress(middleware, cors) {
  const factory = (options) => openaiCompatModelClient({ ...options, baseUrl: upstream.origin });
  const relay = createRelay({
    store: createMemoryJobStore(),
    providers: { mock: { factory, keyless: true } },
    limits: { maxReadersPerJob: 4, shutdownGraceMs: 0 },
  });
  const handlers = createExpressHandlers(relay, { jobIdParam: 'job', cors });
  const router = express.Router();
  router.all('/', handlers.start).all('/:job/stream', handlers.stream).all('/:job', handlers.cancel);
  const { origin, close } = await listen(express().use('/llm', middleware, router));
  return { url: `${origin}/llm`, kill: () => relay.stop().then(close) };
}

async function startAstro() {
  const [cwd, port] = [appFolder(), await freePort()];
  cpSync(new URL('astro', import.meta.url), cwd, { recursive: true });
  const env = {
    ...process.env,
    ASTRO_TELEMETRY_DISABLED: '1',
    HOST: '127.0.0.1',
    PORT: port,
    UPSTREAM: upstream.origin,
  };
  execFileSync(process.execPath, ['node_modules/astro/astro.js', 'build', '--silent'], { cwd, env });
  const server = await startProcess(process.execPath, ['dist/server/entry.mjs'], /listening/, { cwd, env });
  return Object.assign(server, { url: `http://127.0.0.1:${port}/api/inference/job` });
}

const frameworks = {
  'Express with compression and no body parser': () => startExpress([compression({ threshold: 0 })]),
  'Express with body parsers': () => startExpress([express.json(), express.urlencoded()]),
  'a built Astro site': startAstro,
};

for (const [name, launch] of Object.entries(frameworks)) {
  describe(name, () => {
    const site = {};
    before(async () => Object.assign(site, { upstream, relay: await launch() }));
    after(() => site.relay.kill());

    testResuming(site);

    test('a disconnect frees its reader', async () => {
      const job = await start(site.relay, byHand);
      const streams = await Promise.all([1, 2, 3, 4].map(() => follow(job)));
      await assertRefused(fetch(`${job}/stream`), 429, 'rate_limited');
      await streams[0].close();
      await until(async () => (await fetch(`${job}/stream`)).ok, 5000);
      await cancel(job);
    });

    test('a form post starts nothing', async () => {
      const { status } = await post(site.relay, byHand, {
        'content-type': 'application/x-www-form-urlencoded',
      });
      // Astro has a check of its own in front.
      assert.equal(status, name.includes('Astro') ? 403 : 415);
    });
  });
}

test('Express takes a body that a raw or a text parser has read', async (t) => {
  for (const parser of [express.raw, express.text]) {
    const relay = await startExpress([parser({ type: '*/*' })]);
    t.after(relay.kill);
    assert.equal((await post(relay, byHand)).status, 201);
  }
});

test('Express answers CORS as configured, and a GET cancels nothing', async (t) => {
  const origin = 'https://app.example';
  const cases = [
    [false, null, null],
    [['https://other.example'], null, null],
    [[origin], origin, 'true'],
    [true, '*', null],
  ];
  for (const [cors, ...expected] of cases) {
    const relay = await startExpress([], cors);
    t.after(relay.kill);
    const job = await start(relay, byHand);
    const asked = { origin, 'access-control-request-headers': 'authorization' };
    const preflight = await fetch(job, { method: 'OPTIONS', headers: asked });
    assert.equal(preflight.headers.get('access-control-allow-headers'), expected[0] && 'authorization');
    assert.equal((await fetch(job)).status, 405);
    for (const { headers } of [preflight, await cancel(job, { origin })]) {
      assert.deepEqual(
        ['origin', 'credentials'].map((name) => headers.get(`access-control-allow-${name}`)),
        expected,
      );
    }
  }
});
