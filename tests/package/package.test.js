// The packed tarball, in a project outside the checkout. install.js has the slower bundlers.
import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { tempFolder } from '../../scripts/processes.ts';
import { ISOLATED } from '../../scripts/serve.ts';
import { root } from '../../scripts/shell.ts';
import { bin, createProject, exec, tarball } from './project.js';
import { assertAnswers, serveApp, visit } from './site.js';

const project = await createProject(['web', 'node', 'types'].map((app) => `tests/package/apps/${app}`));
const installed = join(project, 'node_modules', 'inbrowser');
const subpaths = Object.entries(JSON.parse(readFileSync(join(installed, 'package.json'))).exports)
  .filter(([, target]) => target.types)
  .map(([subpath]) => subpath);

const csp = (policy) => ({ 'content-security-policy': policy });

describe('a Vite 8 build', () => {
  before(() => exec(project, bin(root, 'vite'), 'build', '--base=/app/'));

  async function open(t, headers) {
    const origin = await serveApp(t, { '/app': join(project, 'dist') }, headers);
    return { origin, ...(await visit(t, `${origin}/app/`, origin)) };
  }

  test('answers on one thread with no headers', async (t) => {
    const report = await open(t);
    assertAnswers(report);
    assert.equal(report.threads, 1);
  });

  test('answers on two threads under a strict CSP, with no violation or other origin', async (t) => {
    const policy = csp("script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'");
    const report = await open(t, { ...ISOLATED, ...policy });
    assertAnswers(report);
    assert.equal(report.threads, 2);
    assert.deepEqual(report.errors, []);
    assert.deepEqual([...new Set(report.urls.map((url) => new URL(url).origin))], [report.origin]);
  });

  test('names the keyword that a CSP lacks', async (t) => {
    const { local, relayed, errors } = await open(t, csp("script-src 'self'; worker-src 'self'"));
    for (const text of [local, relayed])
      assert.match(text, /^wasm_unavailable: .*'wasm-unsafe-eval' in script-src/s);
    assert(errors.includes('CSP violation: script-src'), String(errors));
  });
});

describe('a plain module script from another origin', () => {
  async function open(t, headersFor, query = '') {
    const cdn = await serveApp(t, { '/inbrowser@1': installed });
    const imports = {
      'inbrowser/client': `${cdn}/inbrowser@1/pkg/dist/client.js`,
      'inbrowser/local': `${cdn}/inbrowser@1/pkg/dist/local.js`,
    };
    const site = tempFolder();
    cpSync(join(root, 'tests/package/apps/web'), site, { recursive: true });
    cpSync(join(installed, 'pkg/dist/inbrowser'), join(site, 'copies'), { recursive: true });
    const map = `<script type="importmap" nonce="map">${JSON.stringify({ imports })}</script>`;
    const html = readFileSync(join(site, 'index.html'), 'utf8');
    writeFileSync(join(site, 'index.html'), html.replace('<script', `${map}<script`));
    const origin = await serveApp(t, { '/': site }, headersFor(cdn));
    return { cdn, ...(await visit(t, `${origin}/${query}`, origin)) };
  }

  test('answers on two threads, under the CSP that the manual gives', async (t) => {
    const policy = (cdn) =>
      `script-src 'self' 'nonce-map' 'wasm-unsafe-eval' ${cdn}; worker-src blob: ${cdn}`;
    const report = await open(t, (cdn) => ({ ...ISOLATED, ...csp(policy(cdn)) }));
    assertAnswers(report);
    assert.deepEqual(report.errors, []);
    assert.equal(report.threads, 2);
  });

  test('names `worker-src` where a CSP forbids its worker', async (t) => {
    assert.match((await open(t, () => csp("worker-src 'self'"))).local, /^worker_failed: .*worker-src/);
  });

  test('answers there with workerUrl and wasmBaseUrl', async (t) => {
    const report = await open(
      t,
      () => csp("worker-src 'self'"),
      '?workerUrl=copies/worker.js&wasmBaseUrl=copies',
    );
    assertAnswers(report);
    assert.deepEqual(report.errors, []);
    const fromCdn = report.urls
      .filter((url) => url.startsWith(report.cdn))
      .map((url) => url.split('/').pop());
    assert.deepEqual(fromCdn.sort(), ['client.js', 'client_bg.wasm', 'local.js']);
  });
});

describe('Node', () => {
  test('answers, and exits by itself', async (t) => {
    assertAnswers(JSON.parse(await exec(project, 'node', 'node.js', await serveApp(t))));
  });

  test('imports every entry with no other package installed', async () => {
    const script = `for (const subpath of ${JSON.stringify(subpaths)}) {
      console.log(Object.keys(await import('inbrowser' + subpath.slice(1))).length > 0);
    }`;
    const printed = await exec(project, 'node', '--input-type=module', '--eval', script);
    assert.equal(printed, 'true\n'.repeat(subpaths.length));
  });

  test('runs the command', async () => {
    assert.match(await exec(project, bin(project, 'inbrowser'), '--help'), /inbrowser pack/);
  });
});

describe('the manifest and the types', () => {
  test('pass publint', async () => {
    await exec(project, bin(root, 'publint'), '--strict', '--pack=false', installed);
  });

  test('pass are-the-types-wrong', async () => {
    await exec(
      project,
      bin(root, 'attw'),
      await tarball(),
      '--profile=esm-only',
      '--entrypoints',
      ...subpaths,
    );
  });

  const strict = ['--noEmit', '--strict', '--exactOptionalPropertyTypes', '--skipLibCheck', 'false'];
  const tsc = (...args) => exec(project, bin(root, 'tsc'), ...strict, '--target', 'es2022', ...args);

  // `inbrowser/ai-sdk` needs its optional peer, which this project does not have.
  const entries = subpaths.filter((subpath) => subpath !== './ai-sdk');
  const imports = entries.map((subpath) => `import 'inbrowser${subpath.slice(1)}';`);
  writeFileSync(join(project, 'entries.ts'), imports.join('\n'));

  test("pass a page's strict tsc", async () => {
    await tsc('--module', 'preserve', '--lib', 'es2022,dom', 'page.ts');
  });

  test("pass a server's strict tsc", async () => {
    const nodeTypes = ['--typeRoots', join(root, 'node_modules/@types'), '--types', 'node'];
    await tsc('--module', 'nodenext', '--lib', 'es2022', ...nodeTypes, 'server.ts', 'entries.ts');
  });

  test('pass with their generated part checked too, given every lib', async () => {
    const folder = join(installed, 'pkg/wasm');
    const files = readdirSync(folder).map((name) => join(folder, name));
    for (const file of files) writeFileSync(file, readFileSync(file, 'utf8').replace('// @ts-nocheck', ''));
    await tsc('--module', 'preserve', '--lib', 'esnext,dom', ...files);
  });
});
