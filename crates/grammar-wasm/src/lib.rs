//! Holds an answer to a JSON Schema, or its tool calls to theirs, with llguidance.

mod grammar;

use std::sync::Arc;

use inbrowser_contract::engine::between::{receive, thrown};
use inbrowser_contract::{ErrorCode, Failure};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{ParserFactory, TokenParser};
use serde_json::Value;
use wasm_bindgen::prelude::*;

/// Compiles `[opts, thinkingTags]` with no model, so that a bad schema fails before a download.
#[wasm_bindgen]
pub fn check(request: &str) -> Result<(), String> {
    let factory =
        ParserFactory::new(&ApproximateTokEnv::single_byte_env(), Default::default(), &[]);
    compile(factory.map_err(refused)?.quiet(), request).map(drop)
}

fn compile(factory: &ParserFactory, request: &str) -> Result<TokenParser, String> {
    let (opts, thinking): (_, Option<_>) = receive(request).map_err(thrown)?;
    factory.create_parser(grammar::of(&opts, thinking.as_ref())).map_err(refused)
}

fn refused(cause: impl ToString) -> String {
    let cause = cause.to_string();
    // The other lines quote the grammar or the pattern.
    let cause = match cause.lines().find_map(|line| line.strip_prefix("error: ")) {
        Some(reason) => format!("a `pattern` is refused: {reason}"),
        None => cause.lines().next().unwrap_or_default().to_owned(),
    };
    thrown(Failure::new(
        ErrorCode::Unsupported,
        format!("The schema cannot be enforced: {cause}. Change it."),
    ))
}

/// One model's tokens, arranged for masking.
#[wasm_bindgen]
pub struct Vocabulary {
    factory: ParserFactory,
    end_tokens: Vec<u32>,
}

/// Reads the tokens of a `tokenizer.json`.
#[wasm_bindgen]
pub fn vocabulary(tokenizer_json: &str, end_tokens: Vec<u32>) -> Result<Vocabulary, String> {
    let tokenizer: Value = receive(tokenizer_json).map_err(thrown)?;
    let mut tokens = llguidance::token_bytes_from_tokenizer_json(&tokenizer).map_err(refused)?;
    // Added tokens such as Qwen's `<tool_call>` are plain text to the grammar.
    for added in tokenizer["added_tokens"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|added| added["special"] == false)
    {
        let token = added["id"].as_u64().and_then(|id| tokens.get_mut(id as usize));
        if let (Some(token), Some(text)) = (token, added["content"].as_str()) {
            *token = text.into();
        }
    }
    let end = end_tokens.iter().find(|&&token| (token as usize) < tokens.len());
    let info = TokRxInfo::new(
        tokens.len() as u32,
        *end.ok_or_else(|| refused("the model has no end token"))?,
    );
    let environment: TokEnv = Arc::new(ApproximateTokEnv::new(TokTrie::from(&info, &tokens)));
    let mut factory = ParserFactory::new_simple(&environment).map_err(refused)?;
    factory.quiet();
    Ok(Vocabulary { factory, end_tokens })
}

#[wasm_bindgen]
impl Vocabulary {
    /// The matcher of one answer, for `[opts, thinkingTags]`.
    pub fn matcher(&self, request: &str) -> Result<Matcher, String> {
        let inner = llguidance::Matcher::new(Ok(compile(&self.factory, request)?));
        Ok(Matcher { inner, end_tokens: self.end_tokens.clone() })
    }
}

/// The engine's `Constraint`. Its methods throw the reason as plain text.
#[wasm_bindgen]
pub struct Matcher {
    inner: llguidance::Matcher,
    end_tokens: Vec<u32>,
}

#[wasm_bindgen]
impl Matcher {
    /// A bit for each token that may come next.
    pub fn allowed(&mut self) -> Result<Vec<u32>, String> {
        let mut mask = self.inner.compute_mask_or_eos().map_err(|error| error.to_string())?;
        // llguidance knows one end token; a model may prefer another.
        let ends: Vec<u32> = self
            .end_tokens
            .iter()
            .copied()
            .filter(|&token| (token as usize) < mask.len())
            .collect();
        if ends.iter().any(|&token| mask.is_allowed(token)) {
            ends.into_iter().for_each(|token| mask.allow_token(token));
        }
        Ok(mask.as_slice().to_vec())
    }

    /// The bytes that must come next.
    pub fn forced(&mut self) -> Vec<u8> {
        self.inner.compute_ff_bytes()
    }

    /// Moves past a token.
    pub fn accept(&mut self, token: u32) -> Result<(), String> {
        self.inner.consume_token(token).map_err(|error| error.to_string())
    }
}
