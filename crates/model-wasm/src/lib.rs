//! The model in WebAssembly. Every call is synchronous and short, and each engine has its own
//! instance, so a trap stays inside it and disposing returns its memory.

mod constraint;
mod threads;

use inbrowser_contract::ModelMessage;
use inbrowser_contract::engine::GenerateOpts;
use inbrowser_contract::engine::between::{receive, send, thrown};
use inbrowser_engine::{self as engine, LoadOptions, Surroundings, Turn};
use wasm_bindgen::prelude::*;

use crate::constraint::Matcher;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

/// Builds a model from a packed stream.
#[wasm_bindgen]
pub struct Loader(engine::Loader);

#[wasm_bindgen]
impl Loader {
    /// Takes the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.0.push(bytes).map_err(thrown)
    }

    /// The model, on the pool that `openPool` made.
    pub fn finish(&mut self) -> Result<Model, String> {
        let model = std::mem::take(&mut self.0).finish(threads::pool()).map_err(thrown)?;
        Ok(Model { model, turn: None })
    }
}

/// A loader with nothing in it.
#[wasm_bindgen(js_name = newLoader)]
pub fn new_loader(chat_template: Option<String>, context_window: usize) -> Loader {
    Loader(engine::Loader::new(LoadOptions { chat_template, context_window: Some(context_window) }))
}

/// Whether this machine gives the kernels' known result.
#[wasm_bindgen(js_name = selfCheck)]
pub fn self_check() -> bool {
    inbrowser_kernels::self_check()
}

/// A model, and the answer that it is working on.
#[wasm_bindgen]
pub struct Model {
    model: engine::Model,
    turn: Option<Turn>,
}

#[wasm_bindgen]
impl Model {
    /// The prompt's tokens, for a list of `ModelMessage`.
    pub fn prompt(&self, messages: &str) -> Result<Vec<u32>, String> {
        self.model.prompt(&receive::<Vec<ModelMessage>>(messages).map_err(thrown)?).map_err(thrown)
    }

    /// The logits of the last `wanted` of `tokens`, which are run in batches of `batch`.
    pub fn evaluate(
        &mut self,
        tokens: &[u32],
        batch: usize,
        wanted: usize,
    ) -> Result<Vec<f32>, String> {
        self.model.evaluate(tokens, batch, wanted).map_err(thrown)
    }

    /// Starts an answer to `[messages, opts]`, in place of any other.
    pub fn start(
        &mut self,
        request: &str,
        entropy: u32,
        matcher: Option<Matcher>,
    ) -> Result<(), String> {
        let (messages, opts): (Vec<ModelMessage>, GenerateOpts) =
            receive(request).map_err(thrown)?;
        let constraint = matcher.map(|matcher| Box::new(matcher) as _);
        let around = Surroundings { now, entropy: entropy.into(), constraint };
        self.turn = Some(Turn::new(&mut self.model, &messages, &opts, around).map_err(thrown)?);
        Ok(())
    }

    /// Works on the answer until it has events, or for about `budget_ms`. Returns the events.
    pub fn run(&mut self, budget_ms: f64) -> Result<String, String> {
        let (deadline, mut events) = (now() + budget_ms, Vec::new());
        while let Some(turn) = &mut self.turn {
            turn.step(&mut self.model, &mut events).map_err(thrown)?;
            if !events.is_empty() || now() >= deadline {
                break;
            }
        }
        Ok(send(&events))
    }

    /// The most tokens in a prompt and its answer.
    #[wasm_bindgen(js_name = contextWindow)]
    pub fn context_window(&self) -> usize {
        self.model.context_window()
    }

    /// The text of `tokenizer.json`.
    #[wasm_bindgen(js_name = tokenizerJson)]
    pub fn tokenizer_json(&self) -> String {
        self.model.tokenizer_json().to_owned()
    }

    /// The tokens that end an answer.
    #[wasm_bindgen(js_name = endTokens)]
    pub fn end_tokens(&self) -> Vec<u32> {
        self.model.end_tokens().to_vec()
    }
}
