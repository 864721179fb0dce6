import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { openPage, serveSite } from '../support/page.js';

test('the client costs a page at most 60 KB gzipped, and its wasm waits for the first use', async (t) => {
  const site = await serveSite(t);
  const page = await openPage(t, site.url);
  const fetched = () => site.requests.map(({ url }) => url).filter((url) => url.startsWith('/pkg/'));
  await page.evaluate(async () => {
    window.client = (await import('/pkg/dist/client.js')).createResumableClient({ startUrl: '/job' });
  });
  assert.deepEqual(fetched(), ['/pkg/dist/client.js']);
  await page.evaluate(`client.resume('j').next()`);
  assert.equal(fetched().length, 2);

  let bytes = 0;
  for (const url of fetched()) bytes += gzipSync(await (await fetch(site.url + url)).arrayBuffer()).length;
  t.diagnostic(`${bytes} bytes`);
  assert.ok(bytes <= 60_000, `${bytes} bytes`);
});
