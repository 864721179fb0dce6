// Our events as the AI SDK's chunks.
import type { UIMessageChunk } from 'ai';
import type { ModelEvent, ModelUsage, ToolCall } from '../contract.ts';
import { codedError } from '../error.ts';
import { answeredCall, type Part } from './messages.ts';

/** The event that ends a turn. */
export type EndingEvent = Extract<ModelEvent, { kind: 'usage' | 'error' }>;

/** The message that a turn is written into. */
export interface Answer {
  messageId: string;
  /** The message's earlier steps, to write again: the SDK empties a message that it resumes. */
  earlier: readonly Part[];
}

const FINISH_REASONS = { stop: 'stop', length: 'length', tool_calls: 'tool-calls' } as const;

/** The chunks of one turn. `metadata` gives the message's metadata at its end. */
export async function* toChunks(
  events: AsyncIterable<ModelEvent>,
  { messageId, earlier }: Answer,
  metadata?: (ending: EndingEvent) => unknown,
): AsyncGenerator<UIMessageChunk> {
  // One part is open at a time, so one id serves them all.
  const id = messageId;
  let open: 'text' | 'reasoning' | undefined;
  let begun = false;
  for await (const event of events) {
    // A turn that fails at once leaves the messages as they are.
    if (!begun && event.kind !== 'error') {
      begun = true;
      yield* [{ type: 'start', messageId }, ...earlier.flatMap(rewrite), { type: 'start-step' }];
    }
    const part = event.kind === 'text' ? 'text' : event.kind === 'thinking' ? 'reasoning' : undefined;
    if (open && open !== part) yield { type: `${open}-end`, id };
    if (part && open !== part) yield { type: `${part}-start`, id };
    open = part;

    if (event.kind === 'tool_call') yield callChunk(event);
    else if (event.kind === 'text') yield { type: 'text-delta', id, delta: event.text };
    else if (event.kind === 'thinking') yield { type: 'reasoning-delta', id, delta: event.text };
    else if (event.kind === 'usage') {
      const finishReason = event.finishReason ? FINISH_REASONS[event.finishReason] : 'other';
      const messageMetadata = withDropped(metadata?.(event), event.usage);
      yield* [{ type: 'finish-step' }, { type: 'finish', finishReason, messageMetadata }];
    } else {
      if (begun) yield { type: 'message-metadata', messageMetadata: metadata?.(event) };
      // An `error` chunk holds only text. What is thrown reaches `useChat` as it is.
      throw codedError(event.code ?? 'upstream_failed', event.message, { cause: event });
    }
  }
}

/**
 * The app's metadata, plus `droppedMessages`. The app may have a schema for it, so it stays as it is
 * unless messages were dropped and it has room for a field.
 */
function withDropped(own: unknown, { droppedMessages }: ModelUsage): unknown {
  const fields = own ?? {};
  const hasRoom = Object.getPrototypeOf(fields) === Object.prototype;
  return droppedMessages && hasRoom ? { droppedMessages, ...fields } : own;
}

function callChunk({ id, name, args, signature }: ToolCall, providerExecuted?: boolean): UIMessageChunk {
  const providerMetadata = signature === undefined ? undefined : { inbrowser: { signature } };
  const call = { toolCallId: id, toolName: name, input: args };
  return { type: 'tool-input-available', ...call, providerMetadata, providerExecuted };
}

/** The chunks that make a finished part again. */
function rewrite(part: Part): UIMessageChunk[] {
  if (part.type === 'step-start') return [{ type: 'start-step' }];
  if (part.type === 'text' || part.type === 'reasoning') {
    const { type, text: delta } = part;
    const id = 'earlier';
    return [
      { type: `${type}-start`, id },
      { type: `${type}-delta`, id, delta },
      { type: `${type}-end`, id },
    ];
  }
  const answered = answeredCall(part);
  if (!answered) return [];
  // `providerExecuted` keeps `onToolCall` from running the tool again; the result takes it back.
  const { call, outcome } = answered;
  const result = { toolCallId: call.id, providerExecuted: false };
  return [
    callChunk(call, true),
    'output' in outcome
      ? { type: 'tool-output-available', ...result, output: outcome.output }
      : { type: 'tool-output-error', ...result, errorText: outcome.error },
  ];
}

/** `chunks` as a stream that starts them only when it is read. */
export function toStream(chunks: AsyncGenerator<UIMessageChunk>): ReadableStream<UIMessageChunk> {
  const source: UnderlyingDefaultSource<UIMessageChunk> = {
    async pull(controller) {
      const step = await chunks.next();
      if (step.done) controller.close();
      else controller.enqueue(step.value);
    },
    cancel: () => void chunks.return(undefined),
  };
  return new ReadableStream(source, { highWaterMark: 0 });
}
