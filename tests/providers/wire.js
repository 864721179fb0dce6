// What each HTTP upstream sends, written from its documentation. sdk.test.js has the vendors'
// own SDKs read these same streams.

export const KEY = 'sk-test-0123456789abcdef';
export const WEATHER = {
  type: 'function',
  function: {
    name: 'weather',
    description: 'The weather in a city',
    parameters: {
      type: 'object',
      properties: { city: { type: 'string' } },
      required: ['city'],
      additionalProperties: false,
    },
  },
};
export const CALLS = [
  { id: 'c1', name: 'weather', args: { city: 'Zürich' } },
  { id: 'c2', name: 'weather', args: { city: '東京' } },
];

export const data = (payload) => `data: ${JSON.stringify(payload)}\n\n`;
export const line = (payload) => `${JSON.stringify(payload)}\n`;
export const DONE = 'data: [DONE]\n\n';
const halves = (text) => [text.slice(0, 5), text.slice(5)];

export const anthropicEvent = (type, fields) => `event: ${type}\n${data({ type, ...fields })}`;
export const anthropicBlock = (index, content_block, ...deltas) => [
  anthropicEvent('content_block_start', { index, content_block }),
  ...deltas.map((delta) => anthropicEvent('content_block_delta', { index, delta })),
  anthropicEvent('content_block_stop', { index }),
];
export const anthropicMessage = (blocks, stop_reason) => [
  anthropicEvent('message_start', {
    message: {
      id: 'm',
      type: 'message',
      role: 'assistant',
      content: [],
      usage: {
        input_tokens: 5,
        cache_read_input_tokens: 4,
        cache_creation_input_tokens: 1,
        output_tokens: 1,
      },
    },
  }),
  anthropicEvent('ping'),
  ...blocks.flatMap((block, index) => anthropicBlock(index, ...block)),
  anthropicEvent('message_delta', {
    delta: { stop_reason },
    usage: { input_tokens: null, output_tokens: 7, output_tokens_details: { thinking_tokens: 3 } },
  }),
  anthropicEvent('message_stop'),
];

const HEAD = { id: 'x', object: 'chat.completion.chunk', created: 1, model: 'm' };
export const chunk = (delta, finish_reason = null) =>
  data({ ...HEAD, choices: [{ index: 0, delta, finish_reason }] });
export const usageChunk = (usage) => data({ ...HEAD, choices: [], usage });
export const candidate = (parts, fields) =>
  data({ candidates: [{ content: { role: 'model', parts }, ...fields }] });

const USAGE = { promptTokens: 10, outputTokens: 7, cachedTokens: 4, reasoningTokens: 3 };

function completions({ texts, thinking, calls, cut }, thought, cost) {
  return [
    chunk({ role: 'assistant', content: null }),
    ...(thinking ? thought : []).map((delta) => chunk(delta)),
    ...texts.map((content) => chunk({ content })),
    ...calls.map(({ id, name }, index) =>
      chunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] }),
    ),
    // The calls' pieces interleave.
    ...[0, 1].flatMap((half) =>
      calls.map(({ args }, index) =>
        chunk({ tool_calls: [{ index, function: { arguments: halves(JSON.stringify(args))[half] } }] }),
      ),
    ),
    chunk({}, cut ? 'length' : calls.length > 0 ? 'tool_calls' : 'stop'),
    usageChunk({
      prompt_tokens: 10,
      completion_tokens: 7,
      total_tokens: 17,
      prompt_tokens_details: { cached_tokens: 4 },
      completion_tokens_details: { reasoning_tokens: 3 },
      cost,
    }),
    DONE,
  ];
}

/**
 * Per kind: a model, the frames of a reply `{texts, thinking, calls, cut}`, the usage that they
 * amount to, and an error as a body and as a frame. Thinking is signed with `SIGNED`.
 */
export const wires = {
  anthropic: {
    model: 'claude-opus-5-5',
    usage: USAGE,
    frames: ({ texts, thinking, calls, cut }) =>
      anthropicMessage(
        [
          thinking && [
            { type: 'thinking', thinking: '', signature: '' },
            { type: 'thinking_delta', thinking },
            { type: 'signature_delta', signature: 'SIGNED' },
          ],
          texts.length > 0 && [
            { type: 'text', text: '' },
            ...texts.map((text) => ({ type: 'text_delta', text })),
          ],
          ...calls.map(({ id, name, args }) => [
            { type: 'tool_use', id, name, input: {} },
            ...halves(JSON.stringify(args)).map((partial_json) => ({
              type: 'input_json_delta',
              partial_json,
            })),
          ]),
        ].filter(Boolean),
        cut ? 'max_tokens' : calls.length > 0 ? 'tool_use' : 'end_turn',
      ),
    error: (message) => ({ type: 'error', error: { type: 'overloaded_error', message } }),
    frame: (error) => anthropicEvent('error', error),
  },
  gemini: {
    model: 'gemini-3.5-flash',
    usage: USAGE,
    frames: ({ texts, thinking, calls, cut }) => [
      data({ usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 1, cachedContentTokenCount: 4 } }),
      ...(thinking ? [candidate([{ text: thinking, thought: true }])] : []),
      ...texts.map((text) => candidate([{ text }])),
      ...calls.map((functionCall, index) =>
        candidate([{ functionCall, thoughtSignature: thinking && index === 0 ? 'SIGNED' : undefined }]),
      ),
      data({
        candidates: [{ finishReason: cut ? 'MAX_TOKENS' : 'STOP' }],
        usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 4, thoughtsTokenCount: 3 },
      }),
    ],
    error: (message) => ({ error: { code: 503, message, status: 'UNAVAILABLE' } }),
    frame: data,
  },
  openrouter: {
    model: 'anthropic/claude-opus-5.5',
    usage: { ...USAGE, costUsd: 0.25 },
    frames(reply) {
      const detail = { type: 'reasoning.text', index: 0, format: 'anthropic-claude-v1' };
      const thought = [
        ...halves(reply.thinking).map((text) => ({
          reasoning: text,
          reasoning_details: [{ ...detail, text }],
        })),
        { reasoning_details: [{ ...detail, signature: 'SIGNED' }] },
      ];
      return [': OPENROUTER PROCESSING\n\n', ...completions(reply, thought, 0.25)];
    },
    error: (message) => ({ error: { code: 502, message } }),
    frame: data,
  },
  'openai-compat': {
    model: 'small',
    usage: USAGE,
    frames: (reply) => completions(reply, [{ reasoning_content: reply.thinking }]),
    error: (message) => ({ error: { code: null, message } }),
    frame: data,
  },
  ollama: {
    model: 'small',
    usage: { promptTokens: 10, outputTokens: 7 },
    frames({ texts, thinking, calls, cut }) {
      const said = (message) =>
        line({ message: { role: 'assistant', content: '', ...message }, done: false });
      return [
        ...(thinking ? [said({ thinking })] : []),
        ...texts.map((content) => said({ content })),
        ...calls.map(({ id, name, args }) =>
          said({ tool_calls: [{ id, function: { name, arguments: args } }] }),
        ),
        line({ done: true, done_reason: cut ? 'length' : 'stop', prompt_eval_count: 10, eval_count: 7 }),
      ];
    },
    error: (message) => ({ error: message }),
    frame: line,
  },
};

/** The frames in which `kind` sends `reply`. */
export function framesOf(kind, reply) {
  return wires[kind].frames({ texts: [], thinking: '', calls: [], ...reply });
}

/** An `answer` for `serve` that sends `frames` and closes. */
export function streaming(frames) {
  return (response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end([frames].flat().join(''));
}

/** The options that point `kind` at `server`. */
export function optionsFor(kind, server, options) {
  return { model: wires[kind].model, apiKey: KEY, baseUrl: server.url, ...options };
}

/** The chat after `events`, a reply with tool calls, has been answered. */
export function withResults(messages, events) {
  const toolCalls = events.filter((event) => event.kind === 'tool_call').map(({ kind, ...call }) => call);
  const text = events.map((event) => (event.kind === 'text' ? event.text : '')).join('');
  const results = toolCalls.map(({ id }, n) => ({ role: 'tool', toolCallId: id, resultJson: `{"c":${n}}` }));
  return [...messages, { role: 'assistant', text, toolCalls }, ...results];
}
