//! Holds an answer to a JSON Schema, or its tool calls to theirs, with llguidance.

mod grammar;
mod vocabulary;

use inbrowser_contract::Failure;
use inbrowser_contract::engine::between::{GrammarCall, MatcherCall, TurnId, receive, thrown};
use js_sys::{Uint8Array, Uint32Array};
use llguidance::Matcher;
use wasm_bindgen::prelude::*;

use crate::vocabulary::{Vocabulary, gave_up};

/// The module, with no model's tokens yet.
#[wasm_bindgen]
pub fn open() -> Module {
    Module::default()
}

/// One model's tokens, and a matcher for each of its turns.
///
/// A call that traps leaves this borrowed for good. So every later call throws too, and no turn goes
/// on with memory that cannot be trusted.
#[wasm_bindgen]
#[derive(Default)]
pub struct Module {
    vocabulary: Option<Vocabulary>,
    matchers: Vec<(TurnId, Matcher)>,
}

#[wasm_bindgen]
impl Module {
    /// Answers the JSON of a [`GrammarCall`].
    pub fn call(&mut self, call: &str, attached: Option<String>) -> Result<JsValue, String> {
        let attached = attached.unwrap_or_default();
        receive(call).and_then(|call| self.answer(call, &attached)).map_err(thrown)
    }
}

impl Module {
    fn answer(&mut self, call: GrammarCall, attached: &str) -> Result<JsValue, Failure> {
        let vocabulary = self.vocabulary.as_ref().ok_or_else(|| gave_up("it has no tokens"));
        match call {
            GrammarCall::Check(request) => drop(Vocabulary::of_bytes()?.matcher(&request)?),
            GrammarCall::Vocabulary(end_tokens) => {
                self.vocabulary = Some(Vocabulary::of_model(attached, end_tokens)?);
            }
            GrammarCall::Start(turn, request) => {
                self.matchers.push((turn, vocabulary?.matcher(&request)?));
            }
            GrammarCall::End(turn) => self.matchers.retain(|(own, _)| *own != turn),
            GrammarCall::Match(turn, call) => {
                let found = self.matchers.iter_mut().find(|(own, _)| *own == turn);
                let (_, matcher) = found.ok_or_else(|| gave_up("it has no matcher"))?;
                return Ok(match call {
                    MatcherCall::Allowed => {
                        Uint32Array::from(&vocabulary?.allowed(matcher)?[..]).into()
                    }
                    MatcherCall::Forced => Uint8Array::from(&matcher.compute_ff_bytes()[..]).into(),
                    MatcherCall::Accept(token) => {
                        matcher.consume_token(token).map_err(gave_up)?;
                        JsValue::UNDEFINED
                    }
                });
            }
        }
        Ok(JsValue::UNDEFINED)
    }
}
