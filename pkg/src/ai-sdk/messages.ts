// The AI SDK's messages as ours.
import type { DynamicToolUIPart, ToolUIPart, UIMessage } from 'ai';
import type { ModelMessage, ToolCall } from '../contract.ts';
import { codedError } from '../error.ts';

/** One piece of a UI message. */
export type Part = UIMessage['parts'][number];

/** A tool call and its outcome. */
export interface AnsweredCall {
  call: ToolCall;
  outcome: { output: unknown } | { error: string };
}

/** The call in `part`, if it is a tool's part and has an outcome. Providers refuse calls without one. */
export function answeredCall(part: Part): AnsweredCall | undefined {
  if (!('toolCallId' in part)) return undefined;
  const tool = part as ToolUIPart | DynamicToolUIPart;
  const call: ToolCall = {
    id: tool.toolCallId,
    name: tool.type === 'dynamic-tool' ? tool.toolName : tool.type.slice('tool-'.length),
    args: tool.input ?? {},
    signature: tool.callProviderMetadata?.inbrowser?.signature as string | undefined,
  };
  if (tool.state === 'output-available') return { call, outcome: { output: tool.output ?? null } };
  if (tool.state === 'output-error') return { call, outcome: { error: tool.errorText } };
  if (tool.state === 'output-denied') return { call, outcome: { error: 'The user denied this call.' } };
  return undefined;
}

/** A chat as a model takes it. Each step of a tool loop becomes a message and its results. */
export function toModelMessages(messages: readonly UIMessage[]): ModelMessage[] {
  return messages.flatMap(({ role, parts }) => steps(parts).flatMap((step) => fromStep(role, step)));
}

function steps(parts: readonly Part[]): Part[][] {
  const steps: Part[][] = [[]];
  for (const part of parts) {
    if (part.type === 'step-start') steps.push([]);
    else steps.at(-1)?.push(part);
  }
  return steps;
}

function fromStep(role: UIMessage['role'], parts: readonly Part[]): ModelMessage[] {
  if (parts.some((part) => part.type === 'file')) {
    throw codedError('unsupported', 'inbrowser models take only text. Remove the attachment.');
  }
  const text = parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
  const answered = parts.flatMap((part) => answeredCall(part) ?? []);
  if (answered.length === 0) return text ? [{ role, text }] : [];
  const results = answered.map(
    ({ call, outcome }): ModelMessage => ({
      role: 'tool',
      toolCallId: call.id,
      name: call.name,
      resultJson: JSON.stringify('output' in outcome ? outcome.output : outcome),
    }),
  );
  return [{ role, text, toolCalls: answered.map(({ call }) => call) }, ...results];
}
