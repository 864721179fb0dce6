//! The messages between a page and its worker.
//!
//! A frame's `session` is its address, and is written beside these fields as it is posted. `serve`
//! carries a port, so it stays in TypeScript.
//!
//! Frames are read a field at a time. A derived reader would copy the app's own messages before it
//! saw their kind, and would add some 18 KB to every page's download.

use inbrowser_contract::engine::{
    EngineEvent, EngineState, EngineUsage, GenerateOpts, LoadProgress,
};
use inbrowser_contract::{ErrorCode, Failure, ModelMessage};
use serde::Serialize;

use crate::emitter::{EngineError, Identity, Notice};
use crate::field::Field;

/// A call's number within its session, from 1.
pub type Seq = u32;

/// The `seq` of a `reject` that ends the whole session.
pub const SESSION_FAILED: Seq = 0;

/// A frame to the worker. The stub writes a request that it has checked. The host reads one as it
/// was posted and checks it itself, since a program may write frames by hand.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ToWorker<Messages = Vec<ModelMessage>, Opts = GenerateOpts> {
    Init { opts: Opts },
    EnsureReady { seq: Seq },
    EnsureReadyAbort { seq: Seq },
    GenerateStart { seq: Seq, messages: Messages, opts: Opts },
    GenerateAbort { seq: Seq },
    Prefill { seq: Seq, messages: Messages, opts: Opts },
    PrefillAbort { seq: Seq },
    CountTokens { seq: Seq, messages: Messages },
    ForgetContext { seq: Seq },
    Dispose { seq: Seq },
}

impl<F: Field> ToWorker<F, F> {
    /// `None` for a message that is not ours: the port may carry the app's own too.
    pub fn read(message: &F) -> Option<Self> {
        let (messages, opts) = (message.get("messages"), message.get("opts"));
        let seq = message.get("seq").count();
        Some(match message.get("kind").text()?.as_str() {
            "init" => Self::Init { opts },
            "ensure-ready" => Self::EnsureReady { seq: seq? },
            "ensure-ready-abort" => Self::EnsureReadyAbort { seq: seq? },
            "generate-start" => Self::GenerateStart { seq: seq?, messages, opts },
            "generate-abort" => Self::GenerateAbort { seq: seq? },
            "prefill" => Self::Prefill { seq: seq?, messages, opts },
            "prefill-abort" => Self::PrefillAbort { seq: seq? },
            "count-tokens" => Self::CountTokens { seq: seq?, messages },
            "forget-context" => Self::ForgetContext { seq: seq? },
            "dispose" => Self::Dispose { seq: seq? },
            _ => return None,
        })
    }
}

/// A frame to the page.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ToPage {
    Hello,
    InitAck(Identity),
    State {
        value: EngineState,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<EngineError>,
    },
    Load {
        value: LoadProgress,
    },
    Ack {
        seq: Seq,
        #[serde(skip_serializing_if = "Option::is_none")]
        value: Option<Outcome>,
    },
    Reject {
        seq: Seq,
        message: String,
        code: ErrorCode,
    },
    Event {
        seq: Seq,
        event: EngineEvent,
    },
    EventEnd {
        seq: Seq,
    },
}

/// The `value` of an `ack`.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Outcome {
    Count(u32),
    Usage(EngineUsage),
}

impl ToPage {
    pub fn reject(seq: Seq, Failure { code, message }: Failure) -> Self {
        Self::Reject { seq, message, code }
    }

    /// `None` for a message that is not ours: the port may carry the app's own too.
    pub fn read(message: &impl Field) -> Option<Self> {
        let seq = message.get("seq").count();
        Some(match message.get("kind").text()?.as_str() {
            "hello" => Self::Hello,
            "init-ack" => Self::InitAck(Identity::read(message)),
            "state" => Notice::read_state(message.get("value"), message.get("error"))?.into(),
            "load" => Notice::read_load(message.get("value"))?.into(),
            "ack" => {
                let value = message.get("value");
                let count = value.count().map(Outcome::Count);
                Self::Ack {
                    seq: seq?,
                    value: count.or_else(|| value.parse("usage").ok().map(Outcome::Usage)),
                }
            }
            "reject" => {
                let code = message.get("code").text().and_then(|code| code.parse().ok());
                let message = message.get("message").text().unwrap_or_default();
                Self::Reject { seq: seq?, message, code: code.unwrap_or(ErrorCode::WorkerFailed) }
            }
            // An event that cannot be read ends its answer, which would otherwise have a gap.
            "event" => Self::Event {
                seq: seq?,
                event: message.get("event").parse("event").unwrap_or_else(Into::into),
            },
            "event-end" => Self::EventEnd { seq: seq? },
            _ => return None,
        })
    }
}

impl From<Notice> for ToPage {
    fn from(notice: Notice) -> Self {
        match notice {
            Notice::State(value, error) => Self::State { value, error },
            Notice::Load(value) => Self::Load { value },
            Notice::Identity(identity) => Self::InitAck(identity),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn frames_to_the_worker_have_their_documented_shapes() {
        let messages = json!([{ "role": "user", "text": "Hi" }]);
        for frame in [
            json!({ "kind": "init", "opts": { "dtype": "q8" } }),
            json!({ "kind": "ensure-ready", "seq": 1 }),
            json!({ "kind": "ensure-ready-abort", "seq": 1 }),
            json!({ "kind": "generate-start", "seq": 2, "messages": messages, "opts": {} }),
            json!({ "kind": "generate-abort", "seq": 2 }),
            json!({ "kind": "prefill", "seq": 3, "messages": messages, "opts": {} }),
            json!({ "kind": "prefill-abort", "seq": 3 }),
            json!({ "kind": "count-tokens", "seq": 4, "messages": messages }),
            json!({ "kind": "forget-context", "seq": 5 }),
            json!({ "kind": "dispose", "seq": 6 }),
        ] {
            assert_eq!(json!(ToWorker::read(&frame)), frame);
            assert_eq!(ToPage::read(&frame), None);
        }
    }

    #[test]
    fn frames_to_the_page_have_their_documented_shapes() {
        let error = json!({ "code": "crashed", "message": "m", "retryable": true });
        let usage = json!({
            "promptTokens": 9, "outputTokens": 0, "cachedTokens": 2,
            "prefillMs": 1.5, "decodeMs": 0.0, "finishReason": "stop",
        });
        for frame in [
            json!({ "kind": "hello" }),
            json!({ "kind": "init-ack", "model": { "modelId": "m" }, "capabilities": { "own": 1 } }),
            json!({ "kind": "state", "value": "ready" }),
            json!({ "kind": "state", "value": "error", "error": error }),
            json!({ "kind": "load", "value": { "phase": "warmup" } }),
            json!({ "kind": "ack", "seq": 1 }),
            json!({ "kind": "ack", "seq": 1, "value": 43 }),
            json!({ "kind": "ack", "seq": 1, "value": usage }),
            json!({ "kind": "reject", "seq": 1, "message": "m", "code": "crashed" }),
            json!({ "kind": "event", "seq": 1, "event": { "kind": "token", "text": "a" } }),
            json!({ "kind": "event-end", "seq": 1 }),
        ] {
            assert_eq!(json!(ToPage::read(&frame)), frame);
            assert_eq!(ToWorker::read(&frame), None);
        }
    }

    #[test]
    fn other_messages_are_ignored() {
        for message in [
            Value::Null,
            json!("dispose"),
            json!({ "seq": 1 }),
            json!({ "kind": "mine", "seq": 1 }),
            json!({ "kind": "dispose" }),
            json!({ "kind": "event", "seq": "first" }),
            json!({ "kind": "state", "value": "mine" }),
            json!({ "kind": "load", "url": "/mine" }),
        ] {
            assert_eq!((ToWorker::read(&message), ToPage::read(&message)), (None, None));
        }
    }

    #[test]
    fn an_event_that_cannot_be_read_is_an_error() {
        let frame =
            ToPage::read(&json!({ "kind": "event", "seq": 1, "event": { "kind": "token" } }));
        assert!(matches!(frame, Some(ToPage::Event { seq: 1, event: EngineEvent::Error { .. } })));
    }

    #[test]
    fn a_reject_with_a_code_of_its_own_keeps_its_message() {
        let frame =
            ToPage::read(&json!({ "kind": "reject", "seq": 1, "message": "m", "code": "E" }));
        assert_eq!(frame, Some(ToPage::reject(1, Failure::new(ErrorCode::WorkerFailed, "m"))));
    }
}
