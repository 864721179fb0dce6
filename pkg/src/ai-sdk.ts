// `inbrowser/ai-sdk`: any model behind the AI SDK's `useChat`. Only the SDK's types are imported.
import type { ChatTransport, UIMessage } from 'ai';
import { type EndingEvent, toChunks, toStream } from './ai-sdk/chunks.ts';
import { ChatJob } from './ai-sdk/jobs.ts';
import { toModelMessages } from './ai-sdk/messages.ts';
import type { JobStorage } from './ai-sdk/notes.ts';
import type { RelayTarget, ResumableClient, StreamRequest } from './client.ts';
import type { ModelClient, ModelMessage, ModelRequest, Overflow } from './contract.ts';
import { createIdempotencyKey } from './key.ts';

export type { EndingEvent, JobStorage };

/** What goes with every turn. The `body` of a `sendMessage` call overrides `system` and the request's fields. */
export interface ChatTransportOptions extends Omit<ModelRequest, 'messages'> {
  /** A system message to put before the chat. */
  system?: string;
  /**
   * What the on-device engine does with a chat that outgrows its window. Default: `trim`, which drops
   * the oldest turns, and counts them in the answer's `metadata.droppedMessages`.
   */
  overflow?: Overflow;
  /** Makes the answer's `metadata` from its `usage` or `error`. */
  messageMetadata?(ending: EndingEvent): unknown;
}

/** The same, for a relay. */
export interface ResumableChatTransportOptions extends ChatTransportOptions, RelayTarget {
  /** Where a running job is noted, for `resume`. Default: `sessionStorage`. */
  storage?: JobStorage;
}

/** A `transport` for `useChat` that answers with `client`. */
export function createChatTransport<Message extends UIMessage = UIMessage>(
  client: ModelClient,
  options?: ChatTransportOptions,
): ChatTransport<Message>;
/** A `transport` for `useChat` that answers through a relay, and resumes after a reload. */
export function createChatTransport<Message extends UIMessage = UIMessage>(
  client: ResumableClient,
  options: ResumableChatTransportOptions,
): ChatTransport<Message>;
export function createChatTransport(
  client: ModelClient | ResumableClient,
  { messageMetadata, storage, ...defaults }: Partial<ResumableChatTransportOptions> = {},
): ChatTransport<UIMessage> {
  return {
    async sendMessages({ chatId, messages, messageId, trigger, body, abortSignal }) {
      const { system, overflow = 'trim', ...fields } = { ...defaults, ...body };
      const opening: ModelMessage[] = system ? [{ role: 'system', text: system }] : [];
      const request = { ...fields, overflow, messages: [...opening, ...toModelMessages(messages)] };
      // After tool results, the SDK goes on writing into the same message.
      const last = messages.find(({ id }) => id === messageId) ?? messages.at(-1);
      const continued = trigger === 'submit-message' && last?.role === 'assistant' ? last : undefined;
      const answer = { messageId: continued?.id ?? createIdempotencyKey(), earlier: continued?.parts ?? [] };
      const events =
        'chat' in client
          ? client.chat(request, abortSignal ?? new AbortController().signal)
          : new ChatJob(client, storage, chatId, abortSignal).start(request as StreamRequest, answer);
      return toStream(toChunks(events, { ...answer, earlier: [] }, messageMetadata));
    },

    async reconnectToStream({ chatId, abortSignal }) {
      const job =
        'chat' in client
          ? undefined
          : new ChatJob(client, storage, chatId, abortSignal).resume(defaults.apiKey);
      return job ? toStream(toChunks(job.events, job.answer, messageMetadata)) : null;
    },
  };
}
