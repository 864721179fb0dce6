// A strict, plain reader of the wire protocol, so that these suites do not lean on the client.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { until } from '../../scripts/processes.ts';
import { piece, scripted } from '../support/upstream.js';

export const USAGE = { kind: 'usage', usage: { promptTokens: 5, outputTokens: 1 }, finishReason: 'stop' };

export const text = (text) => ({ kind: 'text', text });

/** The events of a scripted answer. */
export const answer = (count, padding) => [
  ...Array.from({ length: count }, (_, index) => text(piece(index, padding))),
  USAGE,
];

/** Each event's text, or its code or kind. */
export const gist = (events) => events.map((event) => event.text ?? event.code ?? event.kind);

export function post(relay, body, headers = {}) {
  return fetch(relay.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
}

/** Starts a job, and resolves to its URL. */
export async function start(relay, body, headers) {
  const response = await post(relay, body, headers);
  const reply = await response.json();
  assert.equal(response.status, 201, reply.error);
  return `${relay.url}/${reply.jobId}`;
}

/** Starts a job, and resolves to its URL, its upstream call, and the tagged body that was sent. */
export async function startWithCall(relay, upstream, request, headers) {
  const script = { tag: randomUUID(), ...JSON.parse(request.messages[0].text) };
  const body = { ...request, messages: scripted(script).messages };
  const job = await start(relay, body, headers);
  return {
    job,
    body,
    call: await until(() => upstream.calls.find((call) => call.script.tag === script.tag)),
  };
}

/** The URL of `job` on another relay. */
export const via = (relay, job) => `${relay.url}/${job.split('/').at(-1)}`;

export const cancel = (job, headers) =>
  fetch(job, { method: 'DELETE', headers: { 'content-type': 'application/json', ...headers } });

/** The events in whole frames of `body`, whose ids must count up from `from`. */
export function parse(body, from = 0) {
  const frames = body.split('\n\n').slice(0, -1);
  const data = frames.filter((frame) => !frame.startsWith(':') && frame !== 'data: [DONE]');
  return data.map((frame, index) => {
    const head = `id: ${from + index}\ndata: `;
    assert.equal(frame.slice(0, head.length), head);
    return JSON.parse(frame.slice(head.length));
  });
}

/** An open stream. `body` is what has been read of it. */
export async function follow(job, { from = 0, headers } = {}) {
  const response = await fetch(`${job}/stream?from=${from}`, { headers });
  assert.equal(response.status, 200);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const stream = {
    headers: response.headers,
    body: '',
    /** Reads until `enough()` or the end of the connection. */
    async read(enough = () => false) {
      while (!enough()) {
        const { value } = await reader.read().catch(() => ({}));
        if (value === undefined) break;
        stream.body += value;
      }
      return parse(stream.body, from);
    },
    /** Reads until `count` events have come in all. */
    take: (count) => stream.read(() => parse(stream.body, from).length >= count),
    /** Reads up to `[DONE]`, and resolves to all the events. */
    async toEnd() {
      const events = await stream.read();
      assert.ok(stream.body.endsWith('\n\ndata: [DONE]\n\n'), `no [DONE] after ${stream.body.slice(-200)}`);
      return events;
    },
    close: () => reader.cancel(),
  };
  return stream;
}

export const replay = async (job, options) => (await follow(job, options)).toEnd();

export async function assertRefused(pending, status, code, message = /./) {
  const response = await pending;
  const body = await response.json();
  assert.deepEqual([response.status, body.code], [status, code], body.error);
  assert.deepEqual(Object.keys(body), ['error', 'code']);
  assert.match(body.error, message);
  return response;
}

/** One of the binary's metrics. */
export async function metric(relay, name) {
  const lines = (await (await fetch(`${relay.origin}/metrics`)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`inbrowser_relay_${name} `)).split(' ')[1]);
}
