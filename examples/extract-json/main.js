import { createWorkerEngine, smollm2_360m } from 'inbrowser/local';

/** @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag) => HTMLElementTagNameMap[Tag]} */
const find = (tag) => document.getElementsByTagName(tag)[0];

const engine = createWorkerEngine({
  ...smollm2_360m,
  onLoadProgress(progress) {
    if (progress.phase === 'fetch') find('progress').value = progress.fraction;
    if (progress.phase === 'ready') find('progress').hidden = true;
  },
});

const field = { type: 'string', maxLength: 80 };
const jsonSchema = {
  type: 'object',
  properties: { name: field, company: field, email: field },
  required: ['name', 'company', 'email'],
  additionalProperties: false,
};

/** @type {(text: string) => Promise<{ name: string, company: string, email: string }>} */
async function extract(text) {
  // The schema constrains the answer, but the model does not read it: name the fields in the prompt.
  const prompt = `${text}\n\nFrom the text above, extract as JSON: name, company, email.`;
  let json = '';
  for await (const event of engine.generate([{ role: 'user', text: prompt }], {
    responseFormat: { jsonSchema },
  })) {
    if (event.kind === 'token') json += event.text;
    if (event.kind === 'error') throw new Error(event.message);
    if (event.kind === 'usage' && event.finishReason === 'length') throw new Error('The answer was cut off.');
  }
  return JSON.parse(json);
}

find('form').addEventListener('submit', async (event) => {
  event.preventDefault();
  find('button').disabled = true;
  find('output').textContent = await extract(find('textarea').value).then(
    (contact) => JSON.stringify(contact, null, 2),
    (error) => error.message,
  );
  find('button').disabled = false;
});
