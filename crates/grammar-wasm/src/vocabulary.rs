//! A model's tokens as llguidance needs them, and grammars compiled for them.

use std::sync::Arc;

use inbrowser_contract::engine::between::{GrammarRequest, receive};
use inbrowser_contract::{ErrorCode, Failure};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::Value;

use crate::grammar;

pub struct Vocabulary {
    factory: ParserFactory,
    end_tokens: Vec<u32>,
}

impl Vocabulary {
    /// A token for each byte, which is enough to tell whether a grammar compiles.
    pub fn of_bytes() -> Result<Self, Failure> {
        let environment = ApproximateTokEnv::single_byte_env();
        let mut factory =
            ParserFactory::new(&environment, Default::default(), &[]).map_err(refused)?;
        factory.quiet();
        Ok(Self { factory, end_tokens: Vec::new() })
    }

    pub fn of_model(tokenizer_json: &str, mut end_tokens: Vec<u32>) -> Result<Self, Failure> {
        let tokenizer: Value = receive(tokenizer_json)?;
        let mut tokens =
            llguidance::token_bytes_from_tokenizer_json(&tokenizer).map_err(refused)?;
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
        end_tokens.retain(|&token| (token as usize) < tokens.len());
        let end = end_tokens.first();
        let info = TokRxInfo::new(
            tokens.len() as u32,
            *end.ok_or_else(|| refused("the model has no end token"))?,
        );
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(TokTrie::from(&info, &tokens)));
        let mut factory = ParserFactory::new_simple(&environment).map_err(refused)?;
        factory.quiet();
        Ok(Self { factory, end_tokens })
    }

    pub fn matcher(&self, request: &GrammarRequest) -> Result<Matcher, Failure> {
        let grammar = grammar::of(&request.opts, request.thinking.as_ref());
        Ok(Matcher::new(Ok(self.factory.create_parser(grammar).map_err(refused)?)))
    }

    /// A bit for each token that `matcher` allows next.
    pub fn allowed(&self, matcher: &mut Matcher) -> Result<Vec<u32>, Failure> {
        let mut mask = matcher.compute_mask_or_eos().map_err(gave_up)?;
        // llguidance knows one end token; a model may prefer another.
        if self.end_tokens.iter().any(|&token| mask.is_allowed(token)) {
            self.end_tokens.iter().for_each(|&token| mask.allow_token(token));
        }
        Ok(mask.as_slice().to_vec())
    }
}

/// Why a matcher cannot go on. The model's module words the rest.
pub fn gave_up(cause: impl ToString) -> Failure {
    Failure::bad_request(cause.to_string())
}

fn refused(cause: impl ToString) -> Failure {
    let cause = cause.to_string();
    // The other lines quote the grammar or the pattern.
    let cause = match cause.lines().find_map(|line| line.strip_prefix("error: ")) {
        Some(reason) => format!("a `pattern` is refused: {reason}"),
        None => cause.lines().next().unwrap_or_default().to_owned(),
    };
    Failure::new(
        ErrorCode::Unsupported,
        format!("The schema cannot be enforced: {cause}. Change it."),
    )
}
