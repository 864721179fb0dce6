// JSON that fits a schema, from free text.
import { currentEngine, currentModel, modelChosen, wasStopped } from './device.ts';
import { find, stoppable } from './dom.ts';
import { formatJson, parseSchema } from './json.ts';
import { keepField } from './session.ts';
import { speedometer } from './speed.ts';

const SCHEMA = `{
  "type": "object",
  "properties": {
    "name": { "type": "string" },
    "age": { "type": "integer" },
    "city": { "type": "string" },
    "job": { "type": "string" },
    "pet": { "enum": ["cat", "dog", "none"] }
  },
  "required":
    ["name", "age", "city", "job", "pet"],
  "additionalProperties": false
}`;

const form = find<HTMLFormElement>('#extract');
const source = find<HTMLTextAreaElement>('#source');
const schema = find<HTMLTextAreaElement>('#schema');
const [result, note, error] = [find<HTMLOutputElement>('#result'), find('.note', form), find('.error', form)];

const setResult = keepField(result);

async function extract(signal: AbortSignal): Promise<void> {
  setResult('');
  for (const element of [note, error]) element.textContent = '';
  let jsonSchema: { properties?: object };
  try {
    jsonSchema = parseSchema(schema.value);
  } catch (cause) {
    error.textContent = (cause as Error).message;
    return;
  }
  // The schema constrains the answer, but the model does not read it.
  const fields = Object.keys(jsonSchema?.properties ?? {}).join(', ');
  const text = `${source.value}\n\nFrom the text above, extract as JSON: ${fields}.`;
  await modelChosen;
  const events = currentEngine().generate([{ role: 'user', text }], {
    responseFormat: { jsonSchema },
    signal,
  });

  const [speed, { name }] = [speedometer(), currentModel()];
  for await (const event of events) {
    if (event.kind === 'token') {
      // Only a whole result is kept: after a reload, half of one would pass for all.
      result.value += event.text;
      note.textContent = `${name} · ${speed.tick()}`;
    }
    if (event.kind === 'usage') {
      note.textContent = `${name} · ${speed.total(event.outputTokens, event.finishReason)}`;
      if (event.finishReason === 'stop') setResult(formatJson(result.value));
    }
    if (event.kind === 'error' && wasStopped(event)) note.textContent = 'Stopped';
    else if (event.kind === 'error') error.textContent = event.message;
  }
}

export function startExtract(): void {
  schema.value = SCHEMA;
  keepField(source);
  keepField(schema);
  stoppable(form, extract);
}
