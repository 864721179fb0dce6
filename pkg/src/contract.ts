// The model contract. Its data types come from crates/contract.
import type { ModelEvent, ModelRequest } from '../wasm/client.js';

export type {
  ErrorCode,
  FinishReason,
  FunctionSpec,
  ModelEvent,
  ModelMessage,
  ModelRequest,
  ModelUsage,
  Overflow,
  ReasoningEffort,
  ResponseFormat,
  Role,
  ToolCall,
  ToolSpec,
} from '../wasm/client.js';

/** A model, wherever it runs. */
export interface ModelClient {
  /** Names the model, for logs and labels. */
  readonly id: string;
  /** Whether a request's `tools` can be called. */
  readonly supportsTools: boolean;
  /** Whether it spends its owner's personal login. A relay then serves no anonymous caller with it. */
  readonly subscription?: boolean;
  /**
   * One turn. It ends with exactly one `usage` or one `error`, and never throws.
   * Aborting `signal`, or leaving the loop, stops the work.
   */
  chat(request: ModelRequest, signal?: AbortSignal): AsyncIterable<ModelEvent>;
}

/** Makes a client for one model. The relay calls it once per job. */
export type ModelClientFactory = (options: { apiKey?: string; model: string }) => ModelClient;
