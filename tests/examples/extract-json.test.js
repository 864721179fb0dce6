import assert from 'node:assert/strict';
import { test } from 'node:test';
import { smollm2_360m } from 'inbrowser/local';
import { fetchModel } from '../../scripts/models.ts';
import { createProject } from '../package/project.js';
import { serveApp } from '../package/site.js';
import { openPage, plainHttp } from '../support/page.js';
import { typeCheck } from './example.js';

test('the static page, as it is shipped and on plain http', async (t) => {
  const project = await createProject(['examples/extract-json']);
  await typeCheck(project, 'main.js');

  const { modelId, revision } = smollm2_360m.model;
  await fetchModel(smollm2_360m.model);
  const origin = plainHttp(await serveApp(t, { '/': project }));
  const page = await openPage(t, origin);
  assert.equal(await page.evaluate(() => isSecureContext), false);
  // The hub answers with a redirect too. This one leads to the same files on loopback.
  await page.context().route(`https://huggingface.co/${modelId}/resolve/${revision}/*`, (route) => {
    const location = `${origin}/models/${modelId}/${route.request().url().split('/').at(-1)}`;
    return route.fulfill({ status: 302, headers: { location, 'access-control-allow-origin': '*' } });
  });

  async function extract(text) {
    if (text) await page.getByLabel('Text').fill(text);
    await page.getByRole('button').click();
    await page.locator('button:enabled').waitFor({ timeout: 300_000 });
    return Object.values(JSON.parse(await page.locator('output').textContent()));
  }

  await t.test('is right on its own sample', async () => {
    assert.deepEqual(await extract(), ['Ada Okafor', 'Northwind', 'ada@northwind.example']);
  });

  await t.test('copies an address exactly, and makes none up', async () => {
    assert.deepEqual(
      await extract(
        'My name is Omar Haddad and I work for Sunline Travel. Reach me at omar@sunline.example.',
      ),
      ['Omar Haddad', 'Sunline Travel', 'omar@sunline.example'],
    );
    assert.deepEqual(await extract('Call Sam Hill at Initech tomorrow.'), ['Sam Hill', 'Initech', '']);
  });
});
