// One visitor who has the smallest model on the device, so that it is downloaded once.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { plainHttp } from '../support/page.js';
import { CAPITAL, LONG, openDemo, promptOf, savedTurn, visitorAt } from './visitor.js';

test('with a model on the device', async (t) => {
  const { proxy, page, starts, button, choose, see, ask, turn, questions, restore } = await openDemo(t);

  await t.test('a reload just after Send keeps the question, and answers it', async () => {
    const finishDownload = proxy.hold(/safetensors$/, 1e6);
    await choose(/135M/);
    await ask(CAPITAL);
    await page.reload();
    finishDownload();
    assert.deepEqual(await questions(), [CAPITAL]);
    assert.match((await turn()).answer, /Paris/);
  });

  await t.test('its turns stay here after a switch to the relay', async () => {
    await restore('device', []);
    await ask(CAPITAL);
    await turn();
    await choose(/Through the relay/);
    await ask('What is the capital of Italy?');
    await turn();
    assert.deepEqual(starts.splice(0).map(promptOf), [['What is the capital of Italy?']]);
  });

  await t.test('a reload in mid-answer goes on with it here, whatever the mode is by then', async () => {
    await restore('device', []);
    await page.evaluate(() => {
      const observer = new MutationObserver(() => {
        document.querySelector('[value=relay]').click();
        const { textContent } = document.querySelector('.answer');
        if (textContent.length < 40) return;
        observer.disconnect();
        localStorage.setItem('read', textContent);
        location.reload();
      });
      observer.observe(document.querySelector('#log'), { childList: true, subtree: true });
    });
    await Promise.all([page.waitForEvent('load'), ask(LONG)]);
    const read = await page.evaluate(() => localStorage.getItem('read'));
    const [shown = ''] = await page.locator('.answer').allTextContents();
    assert.equal(shown.slice(0, read.length), read);
    await page.waitForFunction(
      ({ length }) => document.querySelector('.answer').textContent.length > length + 40,
      read,
    );
    await page.getByLabel('Message').press('Escape');
    const { answer, place } = await turn();
    assert.deepEqual([answer.slice(0, read.length), place, starts], [read, 'On this device', []]);
  });

  for (const place of ['device', 'relay']) {
    await t.test(`a full chat goes on at the ${place}, and says what it leaves out`, async () => {
      const full = savedTurn('Count', 'one two '.repeat(4200), place);
      await restore(place, [full, savedTurn('Hello', 'Hello!', place)]);
      await ask(CAPITAL);
      const { answer, error } = await turn();
      assert.equal(error, '');
      assert.match(answer, /Paris/);
      await see('so this answer leaves out its first turn.');
    });
  }

  await t.test(
    'a new tab takes the cached model, also for a visitor whose choice was never saved',
    async () => {
      await page.evaluate(() => localStorage.clear());
      const tab = visitorAt(await page.context().newPage());
      const before = proxy.requests.length;
      proxy.hold(/360M/, 0);
      await tab.page.goto(proxy.origin);
      await tab.ask(CAPITAL);
      assert.match(await tab.page.locator('.note:not(:empty)').textContent(), /^SmolLM2 135M/);
      assert.match((await tab.turn()).answer, /Paris/);
      assert(await tab.page.getByRole('radio', { name: /135M/ }).isChecked());
      assert.deepEqual(
        proxy.requests.slice(before).filter(({ url }) => url.startsWith('/models')),
        [],
      );
      await tab.page.close();
    },
  );

  await t.test('Extract shows every digit, and a reload keeps all three fields', async () => {
    const fields = ['Text', 'JSON Schema', 'Result'].map((name) => page.getByLabel(name, { exact: true }));
    const values = () => Promise.all(fields.map((field) => field.evaluate(({ value }) => value)));
    const text = 'The id is 1234567890123456789.';
    const schema =
      '{"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"], "additionalProperties": false}';
    await choose('Extract JSON');
    await fields[0].fill(text);
    await fields[1].fill(schema);
    await button('Extract').click();
    await button('Extract').waitFor();
    const shown = await values();
    await page.reload();
    assert.deepEqual(
      [shown, await values()],
      Array(2).fill([text, schema, '{\n  "id": 1234567890123456789\n}']),
    );
    assert(await fields[1].isVisible());

    await fields[1].fill('{"const": 1234567890123456789}');
    await button('Extract').click();
    await see('too long to be exact');
  });
});

test('a new tab remembers a model that was chosen and not yet downloaded', async (t) => {
  const { proxy, page, choose } = await openDemo(t);
  await choose(/1\.7B/);
  const tab = await page.context().newPage();
  await tab.goto(proxy.origin);
  assert.match(await tab.locator('#device .text:not(:empty)').textContent(), /^SmolLM2 1\.7B/);
});

test('the device answers on a plain-http page', async (t) => {
  const { choose, ask, turn } = await openDemo(t, plainHttp);
  await choose(/135M/);
  await ask(CAPITAL);
  assert.match((await turn()).answer, /Paris/);
});
