import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { createProject } from '../package/project.js';
import { serveApp } from '../package/site.js';
import { openPage } from '../support/page.js';
import { typeCheck } from './example.js';

test('the static page extracts JSON on the device', async (t) => {
  const project = await createProject(['examples/extract-json']);
  await typeCheck(project, 'main.js');

  const script = join(project, 'main.js');
  const smallAndLocal = readFileSync(script, 'utf8')
    .replaceAll('smollm2_360m', 'smollm2_135m')
    .replace('...smollm2_135m,', "$& weightsBaseUrl: '/models',");
  assert.match(smallAndLocal, /weightsBaseUrl/);
  writeFileSync(script, smallAndLocal);

  const page = await openPage(t, await serveApp(t, { '/': project }));
  await page.getByRole('button').click();
  const result = await page.locator('output:not(:empty)').textContent({ timeout: 120_000 });
  assert.deepEqual(JSON.parse(result), {
    name: 'Ada Okafor',
    company: 'Northwind',
    email: 'ada@northwind.example',
  });
});
