// Every JavaScript example of the manual is type-checked, and the engine's first ones are run.
import assert from 'node:assert/strict';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { smollm2_360m } from 'inbrowser/local';
import { fetchModel } from '../../scripts/models.ts';
import { root, run } from '../../scripts/shell.ts';
import { startSite } from '../engine/site.js';
import { firstExample } from '../support/docs.js';
import { openPage } from '../support/page.js';

const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith('.md'))
  .map((page) => [page, readFileSync(join(root, page), 'utf8')]);

test('every example type-checks', (t) => {
  // Inside the checkout, where `inbrowser` and the other packages resolve.
  mkdirSync(join(root, 'target'), { recursive: true });
  const folder = mkdtempSync(join(root, 'target', 'examples-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const examples = pages.flatMap(([page, text]) =>
    [...text.matchAll(/```js\n(.*?)```/gs)].map(([, code], i) => [`${page.replace('/', '-')}-${i}.js`, code]),
  );
  assert.ok(examples.length >= 14);
  for (const [name, code] of examples) writeFileSync(join(folder, name), code);
  const compilerOptions = { strict: false, moduleDetection: 'force', maxNodeModuleJsDepth: 0 };
  writeFileSync(
    join(folder, 'tsconfig.json'),
    JSON.stringify({ extends: '../../tsconfig.json', compilerOptions, include: ['.'] }),
  );
  run('tsc', ['--project', folder]);
});

test('every link within the manual leads to a file and a heading', () => {
  const anchors = (text) =>
    [...text.matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const [page, text] of pages) {
    for (const [link, file, anchor] of text.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const path = file ? join(root, dirname(page), file) : join(root, page);
      assert.ok(
        existsSync(path) && (!anchor || anchors(readFileSync(path, 'utf8')).includes(anchor)),
        `${page}: ${link}`,
      );
    }
  }
});

test("the engine's first examples run as they stand", async (t) => {
  const { modelId, revision } = smollm2_360m.model;
  await fetchModel(smollm2_360m.model);
  const site = await startSite();
  t.after(site.close);
  const page = await openPage(t, site.url);
  await page.context().route(`https://huggingface.co/${modelId}/resolve/${revision}/*`, (route) => {
    const location = `${site.url}/models/-/${modelId}/${route.request().url().split('/').at(-1)}`;
    return route.fulfill({ status: 302, headers: { location, 'access-control-allow-origin': '*' } });
  });
  await page.addScriptTag({
    type: 'importmap',
    content: JSON.stringify({ imports: { 'inbrowser/local': '/pkg/dist/local.js' } }),
  });
  const lastLog = (name) =>
    page.evaluate(
      async (code) => {
        let last;
        console.log = (...values) => {
          last = values;
        };
        await import(URL.createObjectURL(new Blob([code], { type: 'text/javascript' })));
        return last[0];
      },
      firstExample(name, 'js'),
    );

  assert.match(await lastLog('engine.md'), /Paris/);
  assert.deepEqual(await lastLog('structured.md'), { name: 'Maria', age: 31 });
  assert.equal((await lastLog('../README.md')).finishReason, 'stop');
  assert.equal((await lastLog('concurrency.md')).filter((fact) => fact.length > 10).length, 3);
  assert.match(await lastLog('context.md'), /^[3-9]\d of \d+ tokens/);
  assert.equal(await lastLog('cache.md'), 'On this device');
});
