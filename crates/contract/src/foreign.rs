//! Other APIs' fields. A request may carry an app's own fields, but to pass over one of these would
//! drop a limit or an instruction. Names that an app may well use itself, such as `user` and
//! `metadata`, are not here.

use serde_ignored::Path;

use crate::Failure;

/// Their names for a field of ours, and what to use instead.
type Misnomers = &'static [(&'static [&'static str], &'static str)];

const MISNOMERS: Misnomers = &[
    (
        &["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"],
        "`maxOutputTokens`",
    ),
    (
        &["maxTokens", "maxCompletionTokens", "maxNewTokens", "num_predict", "n_predict"],
        "`maxOutputTokens`",
    ),
    (&["system", "system_instruction", "systemInstruction"], SYSTEM_MESSAGE),
    (&["top_p"], "`topP`"),
    (&["top_k"], "`topK`"),
    (&["random_seed", "randomSeed"], "`seed`"),
    (&["repetition_penalty", "repeat_penalty", "repeatPenalty"], "`repetitionPenalty`"),
    (&["stop_sequences", "stopSequences"], "`stop`"),
    (&["response_format", "response_schema", "responseSchema"], "`responseFormat`"),
    (&["reasoning_effort", "enable_thinking", "enableThinking"], "`reasoningEffort`"),
    (&["tool_calls"], "`toolCalls`"),
    (&["tool_call_id"], "`toolCallId`"),
    (&["api_key"], "`apiKey`"),
];

/// These are settings only on a request. On a message, an app may keep what it likes under them.
const REQUEST_MISNOMERS: Misnomers = &[
    (&["instructions"], SYSTEM_MESSAGE),
    (&["reasoning", "think", "thinking", "thinkingConfig"], "`reasoningEffort`"),
    (&["functions"], "`tools`"),
    (&["truncate", "truncation"], "`overflow`"),
];

const SYSTEM_MESSAGE: &str = "a message with the role `system`";

/// Their settings for which we have no field. Each stands for its camel case too.
const MISSING_SETTINGS: &[&str] = &[
    "active_tools",
    "chat_template_kwargs",
    "extra_body",
    "frequency_penalty",
    "function_call",
    "generation_config",
    "length_penalty",
    "logit_bias",
    "logprobs",
    "min_p",
    "min_tokens",
    "mirostat",
    "no_repeat_ngram_size",
    "parallel_tool_calls",
    "presence_penalty",
    "provider_options",
    "repeat_last_n",
    "safety_settings",
    "stop_token_ids",
    "tool_choice",
    "tool_config",
    "top_a",
    "top_logprobs",
    "typical_p",
    "verbosity",
];

/// The failure for a field that nothing has read, if it is another API's.
pub fn refusal(unread: &Path) -> Option<Failure> {
    let Path::Map { key, .. } = unread else { return None };
    let on_request = !in_list(unread);
    let mut misnomers = MISNOMERS.iter().chain(REQUEST_MISNOMERS.iter().filter(|_| on_request));
    let advice = match misnomers.find(|(theirs, _)| theirs.contains(&key.as_str())) {
        Some((_, ours)) => format!("Use {ours}."),
        None if on_request && MISSING_SETTINGS.iter().any(|name| same_words(name, key)) => {
            "Leave it out.".into()
        }
        None => return None,
    };
    Some(Failure::bad_request(format!("Fix `{key}`: there is no such field. {advice}")))
}

/// Whether `path` leads into a message, a tool or another item of a list.
fn in_list(path: &Path) -> bool {
    match path {
        Path::Root => false,
        Path::Seq { .. } => true,
        Path::Map { parent, .. }
        | Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => in_list(parent),
    }
}

fn same_words(snake_case: &str, name: &str) -> bool {
    let letters = |name| str::bytes(name).filter(|&byte| byte != b'_');
    letters(snake_case).eq(letters(name).map(|byte| byte.to_ascii_lowercase()))
}
