// `npm run test:install [names…]`: the installs that are too slow for `npm test`.
import assert from 'node:assert/strict';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { createResumableClient } from 'inbrowser/client';
import { modelsDir } from '../../scripts/models.ts';
import { freePort, startProcess, tempFolder } from '../../scripts/processes.ts';
import { root } from '../../scripts/shell.ts';
import { collect, textOf } from '../support/loopback.js';
import { bin, createProject, exec, tarball } from './project.js';
import { assertAnswers, serveApp, visit } from './site.js';

const app = (name) => `tests/package/apps/${name}`;
const checkout = pathToFileURL(root).href.replace(/\/$/, '');
Object.assign(process.env, {
  NEXT_TELEMETRY_DISABLED: '1',
  ASTRO_TELEMETRY_DISABLED: '1',
  MODELS: modelsDir,
});

/** Puts a Node that the newest Astro and webpack-cli accept on the PATH, until `t` ends. */
async function switchToNewNode(t) {
  const { PATH } = process.env;
  process.env.PATH = dirname(bin(await createProject([], ['node@24']), 'node')) + delimiter + PATH;
  t.after(() => Object.assign(process.env, { PATH }));
}

/** Runs a project's own server until `t` ends, and resolves to its origin. */
async function startServer(t, project, name, ...args) {
  const port = await freePort();
  const ready = new RegExp(`127.0.0.1:\\S*${port}`);
  const server = await startProcess(bin(project, name), [...args, '--port', port], ready, { cwd: project });
  t.after(() => server.kill('SIGTERM'));
  return `http://127.0.0.1:${port}`;
}

async function checkFolder(t, folder, base = '/') {
  const origin = await serveApp(t, { [base]: folder });
  assertAnswers(await visit(t, origin + base, origin));
}

async function checkServer(t, url) {
  assertAnswers(await visit(t, url, await serveApp(t)));
}

async function vite(t, version) {
  const project = await createProject([app('web')], [await tarball(), `vite@${version}`]);
  for (const base of ['/', '/some/base/']) {
    await t.test(`dev at ${base}`, async (t) => {
      await checkServer(
        t,
        (await startServer(t, project, 'vite', '--host=127.0.0.1', '--base', base)) + base,
      );
    });
    await t.test(`build at ${base}`, async (t) => {
      await exec(project, bin(project, 'vite'), 'build', '--base', base);
      await checkFolder(t, join(project, 'dist'), base);
    });
  }
  await t.test("build with the app's own worker", async (t) => {
    cpSync(join(root, app('own-worker')), project, { recursive: true });
    await exec(project, bin(project, 'vite'), 'build');
    await checkFolder(t, join(project, 'dist'));
  });
}

async function next(t, bundler) {
  const packages = [await tarball(), 'next@16', 'react', 'react-dom'];
  const project = await createProject([app('web'), app('next')], packages);
  async function check(t, command, { ownRelay }) {
    if (command === 'start') await exec(project, bin(project, 'next'), 'build', bundler);
    const flags = command === 'dev' ? [bundler] : [];
    const origin = await startServer(t, project, 'next', command, '--hostname=127.0.0.1', ...flags);
    const backend = await serveApp(t);
    assertAnswers(await visit(t, origin, ownRelay ? `${backend},${origin}` : backend));
  }
  const ownRelay = bundler === '--turbopack';
  await t.test('dev', (t) => check(t, 'dev', { ownRelay }));
  await t.test('build', (t) => check(t, 'start', { ownRelay }));
  if (ownRelay) return;
  // On the server, Next's webpack gives a file's public path in place of its location.
  writeFileSync(join(project, 'next.config.js'), "export default { serverExternalPackages: ['inbrowser'] };");
  await t.test('a relay in a route, as an external package', (t) => check(t, 'start', { ownRelay: true }));
}

const cases = {
  vite7: (t) => vite(t, 7),
  vite8: (t) => vite(t, 8),

  async webpack(t) {
    await switchToNewNode(t);
    const project = await createProject([app('web')], [await tarball(), 'webpack@5', 'webpack-cli']);
    for (const mode of ['development', 'production']) {
      await t.test(mode, async (t) => {
        rmSync(join(project, 'dist'), { recursive: true, force: true });
        await exec(project, bin(project, 'webpack'), './main.js', '--mode', mode);
        cpSync(join(project, 'index.html'), join(project, 'dist/index.html'));
        await checkFolder(t, join(project, 'dist'), '/some/base/');
      });
    }
  },

  async esbuild(t) {
    const project = await createProject([app('web')]);
    await exec(project, bin(root, 'esbuild'), 'main.js', '--bundle', '--format=esm', '--outdir=dist');
    const assets = join(project, 'node_modules/inbrowser/pkg/dist/inbrowser');
    cpSync(assets, join(project, 'dist/inbrowser'), { recursive: true });
    cpSync(join(project, 'index.html'), join(project, 'dist/index.html'));
    await checkFolder(t, join(project, 'dist'));
  },

  next: (t) => next(t, '--turbopack'),
  'next-webpack': (t) => next(t, '--webpack'),

  async astro(t) {
    await switchToNewNode(t);
    const project = await createProject([app('web'), app('astro')], [await tarball(), 'astro@7']);
    await t.test('dev', async (t) => {
      await checkServer(t, await startServer(t, project, 'astro', 'dev', '--host=127.0.0.1'));
    });
    await t.test('build', async (t) => {
      await exec(project, bin(project, 'astro'), 'build');
      await checkFolder(t, join(project, 'dist'));
    });
  },

  // These two build the last commit from cold.
  async 'npm-git'(t) {
    const project = await createProject([app('web'), app('node')], [`git+${checkout}`]);
    assertAnswers(JSON.parse(await exec(project, 'node', 'node.js', await serveApp(t))));
  },

  async 'cargo-git'(t) {
    const cwd = tempFolder();
    await exec(cwd, 'cargo', 'install', '--locked', '--git', checkout, '--root', cwd, 'inbrowser-relay');
    process.env.INBROWSER_RELAY = join(cwd, 'bin', 'inbrowser-relay');
    const { piece, scripted, startRelay, startUpstream } = await import('../support/relay.js');
    const upstream = await startUpstream();
    t.after(upstream.close);
    const relay = await startRelay('native', { upstream });
    t.after(() => relay.stop());
    const job = createResumableClient({ startUrl: relay.url }).stream(scripted({ count: 2 }));
    assert.equal(textOf(await collect(job)), piece(0) + piece(1));
  },
};

const chosen = process.argv.slice(2);
for (const name of chosen.length > 0 ? chosen : Object.keys(cases)) {
  assert(
    Object.hasOwn(cases, name),
    `There is no case "${name}". Choose from ${Object.keys(cases).join(', ')}.`,
  );
  test(name, cases[name]);
}
