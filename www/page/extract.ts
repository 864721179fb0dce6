// JSON that fits a schema, from free text.
import { currentEngine, currentModel, wasStopped } from './device.ts';
import { find, stoppable } from './dom.ts';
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
const [result, note, error] = [find('#result'), find('.note', form), find('.error', form)];

async function extract(signal: AbortSignal): Promise<void> {
  for (const element of [result, note, error]) element.textContent = '';
  let jsonSchema: { properties?: object };
  try {
    jsonSchema = JSON.parse(schema.value);
  } catch (cause) {
    error.textContent = `The schema is not JSON: ${(cause as Error).message}`;
    return;
  }
  // The schema constrains the answer, but the model does not read it.
  const fields = Object.keys(jsonSchema?.properties ?? {}).join(', ');
  const text = `${source.value}\n\nFrom the text above, extract as JSON: ${fields}.`;
  const events = currentEngine().generate([{ role: 'user', text }], {
    responseFormat: { jsonSchema },
    signal,
  });

  const [speed, { name }] = [speedometer(), currentModel()];
  for await (const event of events) {
    if (event.kind === 'token') {
      result.append(event.text);
      note.textContent = `${name} · ${speed.tick()}`;
    }
    if (event.kind === 'usage') {
      note.textContent = `${name} · ${speed.total(event.outputTokens, event.finishReason)}`;
      if (event.finishReason === 'stop')
        result.textContent = JSON.stringify(JSON.parse(result.textContent), null, 2);
    }
    if (event.kind === 'error' && wasStopped(event)) note.textContent = 'Stopped';
    else if (event.kind === 'error') error.textContent = event.message;
  }
}

export function startExtract(): void {
  schema.value = SCHEMA;
  stoppable(form, extract);
}
