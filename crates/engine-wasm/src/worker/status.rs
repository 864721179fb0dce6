//! What a host remembers of an engine's notices, for the sessions that join it later.

use inbrowser_contract::engine::{EngineState, LoadProgress};
use serde_json::Value;

use crate::emitter::{EngineError, Identity, Notice};

#[derive(Default)]
pub struct Status {
    identity: Identity,
    state: EngineState,
    error: Option<EngineError>,
    progress: Option<LoadProgress>,
}

impl Status {
    /// That of an engine that was just made from `options`, which may be wrong in any way.
    pub fn from_options(options: &Value) -> Self {
        let (model, capabilities) = (options["model"].clone(), options["capabilities"].clone());
        let mut status = Self { identity: Identity { model, capabilities }, ..Self::default() };
        let [own, lowered] =
            [&options["capabilities"], options].map(|it| it["contextWindow"].as_u64());
        if let (Some(own), Some(lowered)) = (own, lowered) {
            status.set_context_window(own.min(lowered));
        }
        status
    }

    pub fn state(&self) -> EngineState {
        self.state
    }

    pub fn record(&mut self, notice: Notice) {
        match notice {
            Notice::State(state, error) => {
                (self.state, self.error, self.progress) = (state, error, None);
            }
            Notice::Load(progress) => {
                if let LoadProgress::Init { context_window, .. } = progress {
                    self.set_context_window(context_window.into());
                }
                self.progress = Some(progress);
            }
            Notice::Identity(identity) => self.identity = identity,
        }
    }

    /// The notices that bring a new session up to date. It takes its engine to be idle.
    pub fn replay(&self) -> Vec<Notice> {
        let mut notices = vec![Notice::Identity(self.identity.clone())];
        if self.state != EngineState::Idle {
            notices.push(Notice::State(self.state, self.error.clone()));
        }
        notices.extend(self.progress.clone().map(Notice::Load));
        notices
    }

    fn set_context_window(&mut self, tokens: u64) {
        if let Some(window) = self.identity.capabilities.get_mut("contextWindow") {
            *window = tokens.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use inbrowser_contract::ErrorCode;
    use inbrowser_contract::engine::Backend;
    use serde_json::json;

    use super::*;

    fn status(lowered: Option<u32>) -> Status {
        let capabilities = json!({ "contextWindow": 100 });
        Status::from_options(
            &json!({ "model": "m", "capabilities": capabilities, "contextWindow": lowered }),
        )
    }

    fn identity(window: u32) -> Notice {
        Notice::Identity(Identity {
            model: json!("m"),
            capabilities: json!({ "contextWindow": window }),
        })
    }

    #[test]
    fn an_option_only_lowers_the_context_window() {
        for (lowered, window) in [(None, 100), (Some(64), 64), (Some(200), 100)] {
            assert_eq!(status(lowered).replay(), [identity(window)]);
        }
    }

    #[test]
    fn options_of_any_shape_give_a_status() {
        for options in [json!(null), json!([1]), json!({ "contextWindow": 5 })] {
            assert_eq!(Status::from_options(&options).replay(), Status::default().replay());
        }
    }

    #[test]
    fn a_load_is_replayed_as_its_latest_step_and_the_window_that_it_found() {
        let mut status = status(None);
        let loading = Notice::State(EngineState::Loading, None);
        let init = LoadProgress::Init { backend: Backend::Simd, threads: 1, context_window: 80 };
        status.record(loading.clone());
        status.record(Notice::Load(init));
        status.record(Notice::Load(LoadProgress::Warmup));
        assert_eq!(status.replay(), [identity(80), loading, Notice::Load(LoadProgress::Warmup)]);

        let ready = Notice::State(EngineState::Ready, None);
        status.record(ready.clone());
        assert_eq!(status.replay(), [identity(80), ready]);
    }

    #[test]
    fn a_failure_is_replayed_with_its_cause() {
        let mut status = status(None);
        let error =
            EngineError { code: ErrorCode::BadModel, message: "m".into(), retryable: false };
        let failed = Notice::State(EngineState::Error, Some(error));
        status.record(failed.clone());
        assert_eq!(status.replay(), [identity(100), failed]);
    }
}
