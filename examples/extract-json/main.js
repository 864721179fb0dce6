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

/**
 * The schema constrains the answer, but the model does not read it. A small model learns the task from examples.
 * @type {import('inbrowser/local').EngineMessage[]}
 */
const instructions = [
  {
    role: 'system',
    text: "Extract the person's name, company and email from the text, as JSON. Copy them exactly. Leave a field empty if the text does not have it.",
  },
  {
    role: 'user',
    text: 'Please send the contract to Tom Berg (t.berg@acme.example), who runs sales at Acme Steel.',
  },
  {
    role: 'assistant',
    text: '{"name": "Tom Berg", "company": "Acme Steel", "email": "t.berg@acme.example"}',
  },
  { role: 'user', text: 'I met Mei Tanaka of Blue Harbor at the fair.' },
  { role: 'assistant', text: '{"name": "Mei Tanaka", "company": "Blue Harbor", "email": ""}' },
  { role: 'user', text: 'Thanks for the call!\nRosa Diaz\nDirector, Pinewood Labs\nrosa@pinewood.example' },
  {
    role: 'assistant',
    text: '{"name": "Rosa Diaz", "company": "Pinewood Labs", "email": "rosa@pinewood.example"}',
  },
];

/** @param {string} text */
function schemaFor(text) {
  const field = { type: 'string', maxLength: 80 };
  // The model misspells addresses, so it may only choose among those that the text has.
  const addresses = text.match(/[\p{L}\d][\p{L}\d_.'+-]*@[\p{L}\d-]+(\.[\p{L}\d-]+)+/gu) ?? [''];
  return {
    type: 'object',
    properties: { name: field, company: field, email: { enum: [...new Set(addresses)] } },
    required: ['name', 'company', 'email'],
    additionalProperties: false,
  };
}

/** @type {(text: string) => Promise<{ name: string, company: string, email: string }>} */
async function extract(text) {
  let json = '';
  for await (const event of engine.generate([...instructions, { role: 'user', text }], {
    responseFormat: { jsonSchema: schemaFor(text) },
  })) {
    if (event.kind === 'token') json += event.text;
    if (event.kind === 'error') throw new Error(event.message);
    if (event.kind === 'usage' && event.finishReason === 'length') throw new Error('The answer was cut off.');
  }
  // A value that is not in the text was made up.
  const isInText = (/** @type {string} */ value) => text.toLowerCase().includes(value.toLowerCase());
  return JSON.parse(json, (_key, value) => (typeof value !== 'string' || isInText(value) ? value : ''));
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
