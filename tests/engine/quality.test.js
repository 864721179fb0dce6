// The shipped builds in Chromium, against Hugging Face transformers and stock candle in f32.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { definePreset, smollm2_135m, smollm2_360m } from 'inbrowser/local';
import { launchChromium } from '../../scripts/browser.ts';
import { toGguf } from '../../scripts/gguf.ts';
import { oraclePath, referencePath } from '../../scripts/oracle.ts';
import { needProgram } from '../support/programs.js';
import { startSite } from './site.js';

const scratch = mkdtempSync(join(tmpdir(), 'inbrowser-'));
const mounts = { gguf: scratch };
for (const { model } of [smollm2_135m, smollm2_360m]) mounts[model.revision] = await oraclePath(model);
const site = await startSite({ mounts });
const browser = await launchChromium();
after(async () => {
  await browser.close();
  site.close();
  rmSync(scratch, { recursive: true });
});

const chatsOf = ({ model }) => JSON.parse(readFileSync(referencePath(model)));

async function inPage(run, argument) {
  const page = await browser.newPage();
  await page.goto(site.url);
  return page.evaluate(run, argument).finally(() => page.close());
}

/** Scores `preset` in `build` on the first `count` chats of `reference`, and checks its prompts. */
async function score(build, preset, { reference = preset, base = '/models/-', count = 12 } = {}) {
  const chats = chatsOf(reference).slice(0, count);
  const result = await inPage(
    async ({ build, preset, base, chats, oracleUrl }) => {
      const { compare, loadBuild, stepLogits } = await import('/tests/support/oracle.js');
      const model = await loadBuild(build, preset, base);
      const steps = chats.flatMap(({ outputIds }) => outputIds).length;
      const oracle = new Float32Array(await (await fetch(oracleUrl)).arrayBuffer(), 0, steps * 49152);

      const tokens = chats[8].promptIds.concat(chats[8].outputIds);
      const [whole, ...others] = [tokens.length, 1, 7].map(
        (batch) => new Uint32Array(model.evaluate(tokens, batch, 22).buffer),
      );
      return {
        ...(await compare(chats, oracle, (chat) => stepLogits(model, chat))),
        prompts: chats.map(({ messages }) => model.prompt(messages)),
        sameInAnyBatch: others.every((other) => whole.every((bits, i) => bits === other[i])),
      };
    },
    { build, preset, base, chats, oracleUrl: `/${reference.model.revision}` },
  );
  assert.deepEqual(
    result.prompts,
    chats.map(({ promptIds }) => promptIds),
  );
  assert.ok(result.sameInAnyBatch);
  return result;
}

describe('logits', { concurrency: 2 }, () => {
  for (const build of ['model', 'model-threads', 'model-relaxed']) {
    for (const [preset, most] of [
      [smollm2_360m, 0.006],
      [smollm2_135m, 0.01],
    ]) {
      test(`${preset.model.modelId} in ${build}: KL at most ${most}, and every sure token`, async (t) => {
        const { kl, sureMisses } = await score(build, preset);
        t.diagnostic(`KL ${kl}`);
        assert.equal(sureMisses, 0);
        assert.ok(kl <= most, `${kl}`);
      });
    }
  }

  // 70% of what `npm run bench -- quality` measures for stock candle's Q4_0.
  test('360M as q4: KL at most 0.059', async (t) => {
    const { kl } = await score('model-relaxed', { ...smollm2_360m, dtype: 'q4' });
    t.diagnostic(`KL ${kl}`);
    assert.ok(kl <= 0.059, `${kl}`);
  });
});

for (const preset of [smollm2_135m, smollm2_360m]) {
  test(`${preset.model.modelId} begins each greedy answer as transformers does`, async () => {
    const chats = chatsOf(preset);
    const answers = await inPage(
      async ({ preset, chats }) => {
        const { createWorkerEngine } = await import('/pkg/dist/local.js');
        const { read } = await import('/tests/engine/inside/check.js');
        const engine = createWorkerEngine({ ...preset, weightsBaseUrl: '/models/-', cache: false });
        return Promise.all(
          chats.map(({ messages }) => read(engine.generate(messages, { maxNewTokens: 64 }))),
        );
      },
      { preset, chats },
    );
    chats.forEach(({ surePrefix, promptIds }, i) => {
      assert.equal(answers[i].text.slice(0, surePrefix.length), surePrefix);
      assert.equal(answers[i].end.promptTokens, promptIds.length);
    });
  });
}

const quantize = needProgram('llama-quantize');
describe('GGUF files that llama-quantize wrote', { skip: quantize.skip, concurrency: 2 }, async () => {
  const f16 = await toGguf(smollm2_135m.model, 'f16');
  mkdirSync(join(scratch, 'm'));
  symlinkSync(f16, join(scratch, 'm', 'F16.gguf'));
  const klOf = async (type, dtype) => {
    const preset = definePreset({ model: { modelId: 'm', file: `${type}.gguf` }, dtype });
    return (await score('model-relaxed', preset, { reference: smollm2_135m, base: '/gguf', count: 10 })).kl;
  };
  const write = (type) =>
    execFileSync(quantize.path, [f16, join(scratch, 'm', `${type}.gguf`), type], { stdio: 'ignore' });

  test('F16 and Q8_0 are as good as the safetensors', async () => {
    write('Q8_0');
    assert.ok((await klOf('F16', 'q8')) < 0.01);
    assert.ok((await klOf('Q8_0', 'q8')) < 0.012);
  });
  for (const type of ['Q4_0', 'Q4_K_M']) {
    test(`${type} loses next to nothing more at 4 bits than at 8`, async (t) => {
      write(type);
      const [wide, narrow] = [await klOf(type, 'q8'), await klOf(type, 'q4')];
      t.diagnostic(`KL ${wide} as q8, ${narrow} as q4`);
      assert.ok(wide < 0.3 && narrow < wide * 1.08);
    });
  }
});
