import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { promisify } from 'node:util';
import * as local from 'inbrowser/local';
import { fetchModel, modelsDir } from '../../scripts/models.ts';
import { root } from '../../scripts/shell.ts';
import { cases as cacheCases } from './inside/cache.js';
import { read, sleep, until, user } from './inside/check.js';
import { runCase } from './inside/context.js';
import { cases } from './inside/engine.js';
import { cases as manyCases } from './inside/many.js';
import { startSite } from './site.js';

const scratch = mkdtempSync(join(tmpdir(), 'inbrowser-'));
const cache = join(scratch, 'cache');
process.env.INBROWSER_CACHE = cache;
const folder = await fetchModel(local.smollm2_135m.model);
const site = await startSite();
after(() => {
  site.close();
  rmSync(scratch, { recursive: true });
});

const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: root, timeout: 100_000 });
const fromFolder = { ...local.smollm2_135m, weightsBaseUrl: modelsDir };
async function hello(options) {
  const engine = local.createEngine(options);
  const { text, end } = await read(engine.generate(user('Hello'), { maxNewTokens: 8 }));
  await engine.dispose();
  assert.equal(end.kind, 'usage', end.message);
  return text;
}

for (const [name, run] of Object.entries({ ...cacheCases, ...cases, ...manyCases })) {
  if (/cached|abort|threads|dispose|saved/.test(name)) {
    test(`in Node: ${name}`, () => runCase(local, 'createWorkerEngine', site.url, run));
  }
}

test('a script answers from a folder, and exits without disposing', async () => {
  for (const kind of ['createWorkerEngine', 'createEngine']) {
    const script = `
      import { ${kind}, smollm2_135m } from 'inbrowser/local';
      const engine = ${kind}({ ...smollm2_135m, weightsBaseUrl: process.argv[1], cache: false });
      for await (const { text } of engine.generate([{ role: 'user', text: 'What is the capital of France?' }], { maxNewTokens: 9 }))
        process.stdout.write(text ?? '');`;
    assert.match((await node('--input-type=module', '--eval', script, modelsDir)).stdout, /Paris/);
  }
});

test('threads that sleep and wake give the same answer on the baseline compiler alone', async () => {
  const script = `
    import { createEngine, smollm2_135m } from 'inbrowser/local';
    const engine = createEngine({ ...smollm2_135m, weightsBaseUrl: process.argv[1], threads: 8 });
    for await (const { text, message } of engine.generate([{ role: 'user', text: 'Hello' }], { maxNewTokens: 8 }))
      process.stdout.write(text ?? message ?? '');`;
  const baseline = ['--no-wasm-tier-up', '--no-wasm-dynamic-tiering'];
  const { stdout } = await node(...baseline, '--input-type=module', '--eval', script, modelsDir);
  assert.equal(stdout, await hello({ ...fromFolder, threads: 1 }));
});

test('idle threads use no CPU', async () => {
  const engine = local.createEngine({ ...fromFolder, threads: 4 });
  await read(engine.generate(user('Hello'), { maxNewTokens: 8 }));
  await sleep(1500);
  const before = process.cpuUsage();
  await sleep(1000);
  const { user: spent, system } = process.cpuUsage(before);
  await engine.dispose();
  assert.ok(spent + system < 200_000, `${spent + system} µs`);
});

test('two engines share one download, and a delete waits for it', async () => {
  const options = { ...local.smollm2_135m, weightsBaseUrl: `${site.url}/models/-` };
  await local.deleteCachedModel(options);
  site.log.length = 0;
  const engines = [local.createWorkerEngine(options), local.createWorkerEngine(options)];
  await Promise.all(engines.map((engine) => engine.ensureReady().then(() => engine.dispose())));
  assert.equal(site.log.length, 5);

  await local.deleteCachedModel(options);
  const loading = hello(options);
  await until(async () => (await local.listCachedModels()).length > 0, 'the download has begun');
  assert.equal(await local.deleteCachedModel(options), true);
  await loading;
  assert.deepEqual(readdirSync(cache), []);
});

test('a damaged cache heals', async () => {
  const expected = await hello(fromFolder);
  const [model] = readdirSync(cache);
  const shard = join(cache, model, readdirSync(join(cache, model))[5]);
  const good = readFileSync(shard);
  const flipped = Buffer.from(good);
  flipped[1000] ^= 1;
  for (const damage of [
    () => writeFileSync(shard, flipped),
    () => rmSync(shard),
    () => writeFileSync(join(cache, model, 'entry.json'), '{'),
  ]) {
    await local.deleteCachedModel(fromFolder);
    await hello(fromFolder);
    damage();
    assert.equal(await hello(fromFolder), expected);
    assert.equal(await hello({ ...fromFolder, weightsBaseUrl: join(scratch, 'nothing') }), expected);
  }
});

test('a packed model gives the same answer from small shards', async () => {
  const out = join(scratch, 'packed', 'tiny');
  assert.match(
    (await node('pkg/dist/cli.js', 'pack', folder, '--dtype', 'q4', '--out', out)).stdout,
    /manifest\.json/,
  );
  const { shards } = JSON.parse(readFileSync(join(out, 'manifest.json')));
  assert.ok(shards.length > 3 && shards.every(({ size }) => size <= 20e6));

  const packed = {
    ...local.definePreset({ model: { modelId: 'tiny', file: 'manifest.json' } }),
    weightsBaseUrl: join(scratch, 'packed'),
  };
  assert.equal(await hello(packed), await hello({ ...fromFolder, dtype: 'q4', cache: false }));
  const { downloadBytes, weightBytes } = await local.inspectModel(packed);
  assert.ok(downloadBytes > weightBytes && downloadBytes < weightBytes + 3e6);
});

test('the pack command says what is wrong', async () => {
  const failure = (...args) => node('pkg/dist/cli.js', ...args).then(assert.fail, ({ stderr }) => stderr);
  assert.match(await failure('pack'), /^Usage/);
  assert.match(await failure('pack', './nothing', '--out', scratch), /no file or folder/);
  assert.match(await failure('pack', folder, '--out', scratch, '--dtype', 'q3'), /dtype.*q8.*q4/);
  assert.match(await failure('pack', scratch, '--out', scratch), /config\.json: it was not found/);
});
