// One tool loop through each vendor's own SDK and through ours, against the same recorder.
// The SDK reads the reply that we read, and the two second requests must be the same.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import Anthropic from '@anthropic-ai/sdk';
import { GoogleGenAI } from '@google/genai';
import { OpenRouter } from '@openrouter/sdk';
import { Ollama } from 'ollama';
import OpenAI from 'openai';
import { collect, serve } from '../support/loopback.js';
import { backends } from './backends.js';
import { CALLS, framesOf, KEY, optionsFor, streaming, WEATHER, wires, withResults } from './wire.js';

const [SYSTEM, QUESTION, THINKING, SAID] = ['Be brief.', 'Zürich or 東京?', 'Two cities', 'Checking.'];
const schema = { type: 'object', properties: {}, additionalProperties: false };
const { name, description, parameters } = WEATHER.function;
const chat = [
  { role: 'system', content: SYSTEM },
  { role: 'user', content: QUESTION },
];
const REQUEST = {
  messages: chat.map(({ role, content }) => ({ role, text: content })),
  tools: [WEATHER],
  temperature: 0.5,
  topP: 0.9,
  maxOutputTokens: 2000,
  stop: ['END'],
  reasoningEffort: 'high',
  responseFormat: { jsonSchema: schema },
};

const sdks = {
  async anthropic(baseURL, model) {
    const { messages: api } = new Anthropic({ baseURL, apiKey: KEY });
    const messages = [{ role: 'user', content: [{ type: 'text', text: QUESTION }] }];
    const ask = () =>
      api.stream({
        model,
        messages,
        system: SYSTEM,
        max_tokens: 2000,
        stop_sequences: ['END'],
        tools: [{ name, description, input_schema: parameters }],
        thinking: { type: 'adaptive', display: 'summarized' },
        output_config: { effort: 'high', format: { type: 'json_schema', schema } },
      });
    const { content } = await ask().finalMessage();
    const calls = content.filter((block) => block.type === 'tool_use');
    const results = calls.map(({ id }, n) => ({
      type: 'tool_result',
      tool_use_id: id,
      content: `{"c":${n}}`,
    }));
    messages.push({ role: 'assistant', content }, { role: 'user', content: results });
    await ask().finalMessage();
  },

  async gemini(baseUrl, model) {
    const { models } = new GoogleGenAI({ apiKey: KEY, vertexai: false, httpOptions: { baseUrl } });
    const contents = [{ role: 'user', parts: [{ text: QUESTION }] }];
    const config = {
      systemInstruction: { parts: [{ text: SYSTEM }] },
      tools: [{ functionDeclarations: [{ name, description, parametersJsonSchema: parameters }] }],
      temperature: 0.5,
      topP: 0.9,
      maxOutputTokens: 2000,
      stopSequences: ['END'],
      responseMimeType: 'application/json',
      responseJsonSchema: schema,
      thinkingConfig: { includeThoughts: true, thinkingLevel: 'HIGH' },
    };
    const ask = async () => collect(await models.generateContentStream({ model, contents, config }));
    const parts = (await ask()).flatMap((chunk) => chunk.candidates?.[0].content?.parts ?? []);
    const results = parts
      .flatMap((part) => part.functionCall ?? [])
      .map(({ id, name }, c) => ({ functionResponse: { id, name, response: { output: { c } } } }));
    contents.push(
      { role: 'model', parts: parts.filter((part) => !part.thought) },
      { role: 'user', parts: results },
    );
    await ask();
  },

  async openrouter(serverURL, model) {
    const sdk = new OpenRouter({ serverURL, apiKey: KEY });
    const messages = [...chat];
    const chatRequest = {
      model,
      messages,
      stream: true,
      tools: [WEATHER],
      temperature: 0.5,
      topP: 0.9,
      maxTokens: 2000,
      stop: ['END'],
      reasoning: { effort: 'high' },
      responseFormat: { type: 'json_schema', jsonSchema: { name: 'response', schema, strict: true } },
    };
    const ask = async () => collect(await sdk.chat.send({ chatRequest }));
    // This SDK joins no pieces, so the reply is put together here.
    const deltas = (await ask()).flatMap((chunk) => chunk.choices.map((choice) => choice.delta));
    const details = deltas.flatMap((delta) => delta.reasoningDetails ?? []);
    const reasoningDetails = [{ ...details.at(-1), text: details.map((detail) => detail.text).join('') }];
    const pieces = deltas.flatMap((delta) => delta.toolCalls ?? []);
    const argumentsOf = (index) =>
      pieces.map((piece) => (piece.index === index ? piece.function.arguments : '')).join('');
    const toolCalls = pieces
      .filter((piece) => piece.id)
      .map(({ id, type, index }) => ({ id, type, function: { name, arguments: argumentsOf(index) } }));
    const results = toolCalls.map(({ id }, n) => ({ role: 'tool', toolCallId: id, content: `{"c":${n}}` }));
    messages.push({ role: 'assistant', content: SAID, toolCalls, reasoningDetails }, ...results);
    await ask();
  },

  async 'openai-compat'(baseURL, model) {
    const { completions } = new OpenAI({ baseURL, apiKey: KEY }).chat;
    const messages = [...chat];
    const ask = () =>
      completions.stream({
        model,
        messages,
        stream_options: { include_usage: true },
        tools: [WEATHER],
        temperature: 0.5,
        top_p: 0.9,
        max_tokens: 2000,
        stop: ['END'],
        reasoning_effort: 'high',
        response_format: { type: 'json_schema', json_schema: { name: 'response', schema, strict: true } },
      });
    const { role, content, tool_calls } = await ask().finalMessage();
    const results = tool_calls.map(({ id }, n) => ({
      role: 'tool',
      tool_call_id: id,
      content: `{"c":${n}}`,
    }));
    messages.push({ role, content, tool_calls }, ...results);
    await ask().finalMessage();
  },

  async ollama(host, model) {
    const sdk = new Ollama({ host, headers: { authorization: `Bearer ${KEY}` } });
    const messages = [...chat];
    const options = { temperature: 0.5, top_p: 0.9, num_predict: 2000, stop: ['END'] };
    const request = {
      model,
      messages,
      stream: true,
      tools: [WEATHER],
      think: true,
      format: schema,
      truncate: false,
      options,
    };
    const ask = async () => collect(await sdk.chat(request));
    const tool_calls = (await ask()).flatMap((line) => line.message?.tool_calls ?? []);
    const results = tool_calls.map(({ id }, n) => ({
      role: 'tool',
      content: `{"c":${n}}`,
      tool_name: name,
      tool_call_id: id,
    }));
    messages.push({ role: 'assistant', content: SAID, tool_calls }, ...results);
    await ask();
  },
};

const HEADERS = ['content-type', 'authorization', 'x-goog-api-key', 'anthropic-version'];
const essence = ({ method, url, headers, body }) => ({
  method,
  url,
  body,
  headers: HEADERS.map((name) => headers[name]),
});

for (const [kind, converse] of Object.entries(sdks)) {
  for (const backend of backends) {
    test(`${kind}, ${backend.name}: a tool loop makes the requests that the vendor's SDK makes`, async (t) => {
      const answer = streaming(framesOf(kind, { thinking: THINKING, texts: [SAID], calls: CALLS }));
      const [theirs, ours] = [await serve(t, answer), await serve(t, answer)];
      await converse(theirs.url, wires[kind].model);

      const events = await backend.turn(kind, optionsFor(kind, ours), REQUEST);
      await backend.turn(kind, optionsFor(kind, ours), {
        ...REQUEST,
        messages: withResults(REQUEST.messages, events),
      });
      assert.deepEqual(ours.requests.map(essence), theirs.requests.map(essence));
    });
  }
}
