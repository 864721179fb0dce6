// A page of Chromium in which a test makes engines.
import { fetchModel } from '../../scripts/models.ts';

/**
 * Gives a page of the site `local`, the helpers of inside/, and `start(changes, kind)`, which makes an
 * engine of `preset`. After a reload it needs this again.
 */
export async function equip(page, preset) {
  await fetchModel(preset.model);
  await page.evaluate(async (preset) => {
    const local = await import('/pkg/dist/local.js');
    const options = { ...preset, weightsBaseUrl: '/models/-' };
    for (const helpers of ['check', 'worker', 'prompts'])
      Object.assign(window, await import(`/tests/engine/inside/${helpers}.js`));
    Object.assign(window, {
      local,
      options,
      start: (changes, kind = 'createWorkerEngine') => local[kind]({ ...options, ...changes }),
    });
  }, preset);
  return page;
}
