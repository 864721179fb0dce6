//! Refusing a caller's input, in words that name the field to fix.

use serde::de::DeserializeOwned;
use serde_ignored::{Deserializer, Path};

use crate::Failure;

/// An error quotes the input, which may be of any length. This has room for a list of known fields.
const MAX_QUOTED_CHARS: usize = 400;

/// A request may carry an app's own fields. These are other APIs' names for ours, and to pass over
/// them would drop a limit or an instruction.
const MISNOMERS: [(&[&str], &str); 10] = [
    (
        &["max_tokens", "maxTokens", "max_completion_tokens", "max_output_tokens", "maxNewTokens"],
        "`maxOutputTokens`",
    ),
    (&["system"], "a message with the role `system`"),
    (&["top_p"], "`topP`"),
    (&["top_k"], "`topK`"),
    (&["stop_sequences", "stopSequences"], "`stop`"),
    (&["response_format"], "`responseFormat`"),
    (&["reasoning_effort"], "`reasoningEffort`"),
    (&["tool_calls"], "`toolCalls`"),
    (&["tool_call_id"], "`toolCallId`"),
    (&["api_key"], "`apiKey`"),
];

/// Refuses the first of `rules` that does not hold. Each is `(holds, field, what it must do)`.
pub fn require(rules: &[(bool, &str, &str)]) -> Result<(), Failure> {
    match rules.iter().find(|(holds, ..)| !holds) {
        Some((_, field, rule)) => {
            Err(Failure::bad_request(format!("Fix `{field}`: it must {rule}.")))
        }
        None => Ok(()),
    }
}

/// Parses `json`. A mistake that is in no field of it is said to be in `whole`.
pub fn from_json<T: DeserializeOwned>(whole: &str, json: &[u8]) -> Result<T, Failure> {
    let refuse = |path: &str, error: serde_json::Error| {
        let place =
            if matches!(path, "." | "?") { whole.into() } else { format!("`{}`", clip(path)) };
        let cause = error.to_string();
        // A field is found by its name. A position would be one in text that the caller never saw.
        let unplaced = cause.rsplit_once(" at line ").filter(|_| error.is_data());
        misread(&place, unplaced.map_or(&cause, |(cause, _)| cause))
    };
    let mut misnamed = None;
    let mut ignored = |path: Path| misnamed = misnamed.take().or_else(|| misnomer(&path));
    let mut parser = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(Deserializer::new(&mut parser, &mut ignored))
        .map_err(|error| refuse(&error.path().to_string(), error.into_inner()))?;
    parser.end().map_err(|error| refuse(".", error))?;
    misnamed.map_or(Ok(value), Err)
}

/// The failure for what serde could not read at `place`, with Rust's types in JavaScript's words.
pub fn misread(place: &str, cause: &str) -> Failure {
    let (found, wanted) = cause.rsplit_once(", expected ").unwrap_or((cause, ""));
    let plain = match wanted {
        "f64" => "a number",
        "u32" | "u64" => "a whole number, 0 or more",
        "i64" => "a whole number",
        "a sequence" => "an array",
        _ if wanted == "a map" || wanted.starts_with("struct ") => "an object",
        _ => return Failure::bad_request(format!("Fix {place}: {}.", clip(cause))),
    };
    Failure::bad_request(format!("Fix {place}: {}, expected {plain}.", clip(found)))
}

fn misnomer(ignored: &Path) -> Option<Failure> {
    let Path::Map { key, .. } = ignored else { return None };
    let (_, ours) = MISNOMERS.iter().find(|(theirs, _)| theirs.contains(&key.as_str()))?;
    Some(Failure::bad_request(format!("Fix `{key}`: there is no such field. Use {ours}.")))
}

fn clip(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).collect()
}
