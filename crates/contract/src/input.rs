//! Refusing a caller's input, in words that name the field to fix.

use serde::de::DeserializeOwned;
use serde_ignored::{Deserializer, Path};

use crate::{Failure, foreign};

/// An error quotes the input, which may be of any length. This has room for a list of known fields.
const MAX_QUOTED_CHARS: usize = 400;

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
/// A field that `T` lacks is passed over, unless it is another API's.
pub fn from_json<T: DeserializeOwned>(whole: &str, json: &[u8]) -> Result<T, Failure> {
    parse(whole, json, foreign::refusal)
}

/// As [`from_json`], but at the top level only the fields in `passed_over` may be unknown to `T`.
pub fn from_json_strict<T: DeserializeOwned>(
    whole: &str,
    json: &[u8],
    passed_over: &[&str],
) -> Result<T, Failure> {
    let unknown = |unread: &Path| match unread {
        Path::Map { parent: Path::Root, key } if !passed_over.contains(&key.as_str()) => {
            let message = format!(
                "Fix `{}`: {whole} has no such field. Check its spelling, or leave it out.",
                clip(key)
            );
            Some(Failure::bad_request(message))
        }
        _ => None,
    };
    parse(whole, json, |unread| foreign::refusal(unread).or_else(|| unknown(unread)))
}

/// `refusal` is asked about each field that `T` lacks.
fn parse<T: DeserializeOwned>(
    whole: &str,
    json: &[u8],
    refusal: impl Fn(&Path) -> Option<Failure>,
) -> Result<T, Failure> {
    let refuse = |path: &str, error: serde_json::Error| {
        let place =
            if matches!(path, "." | "?") { whole.into() } else { format!("`{}`", clip(path)) };
        let cause = error.to_string();
        // A field is found by its name. A position would be one in text that the caller never saw.
        let unplaced = cause.rsplit_once(" at line ").filter(|_| error.is_data());
        misread(&place, unplaced.map_or(&cause, |(cause, _)| cause))
    };
    let mut refused = None;
    let mut ignored = |path: Path| refused = refused.take().or_else(|| refusal(&path));
    let mut parser = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(Deserializer::new(&mut parser, &mut ignored))
        .map_err(|error| refuse(&error.path().to_string(), error.into_inner()))?;
    parser.end().map_err(|error| refuse(".", error))?;
    refused.map_or(Ok(value), Err)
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

fn clip(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::ModelRequest;

    /// What each reader says against a request that has `key`, on its message or else on itself.
    fn refusals(key: &str, on_message: bool) -> [Option<String>; 2] {
        let mut request = json!({ "messages": [{ "role": "user", "text": "Hi" }] });
        let holder = if on_message { &mut request["messages"][0] } else { &mut request };
        holder[key] = Value::from(1);
        let json = request.to_string().into_bytes();
        [from_json("it", &json), from_json_strict::<ModelRequest>("it", &json, &["model"])]
            .map(|read| read.err().map(|failure| failure.message))
    }

    #[test]
    fn another_apis_field_is_refused_with_what_to_do() {
        for (key, advice) in [
            ("repetition_penalty", "Use `repetitionPenalty`."),
            ("thinking", "Use `reasoningEffort`."),
            ("min_p", "Leave it out."),
            ("minP", "Leave it out."),
        ] {
            let message = Some(format!("Fix `{key}`: there is no such field. {advice}"));
            assert_eq!(refusals(key, false), [message.clone(), message]);
        }
    }

    #[test]
    fn only_the_strict_reader_refuses_an_apps_own_field() {
        let [lenient, strict] = refusals("chatId", false);
        assert_eq!(lenient, None);
        assert!(strict.unwrap().starts_with("Fix `chatId`"));
        assert_eq!(refusals("model", false), [None, None]);
    }

    #[test]
    fn a_message_may_keep_an_apps_own_fields() {
        for key in ["id", "thinking", "logprobs"] {
            assert_eq!(refusals(key, true), [None, None], "{key}");
        }
        assert!(refusals("tool_calls", true).iter().all(Option::is_some));
    }
}
