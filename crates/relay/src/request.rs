//! The body of a start request.

use inbrowser_contract::ModelRequest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::reply::Refusal;

const MAX_MODEL_BYTES: usize = 256;
const MAX_QUOTED_CHARS: usize = 200;

/// The body of `POST /job`.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct NormalizedRequest {
    /// The name of one of the relay's providers.
    pub provider: String,
    /// The provider's name for the model.
    pub model: String,
    /// The caller's own key, for a provider that has none on the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<String>,
    /// What the model is asked.
    #[serde(flatten)]
    pub request: ModelRequest,
}

/// Read apart from the rest, because a flattened field's errors do not name the field.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a JSON object")]
struct Routing {
    provider: String,
    model: String,
    api_key: Option<String>,
}

impl NormalizedRequest {
    /// The request as JSON, whatever the spacing and the order of fields that it came with.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a request has only string keys")
    }

    pub(crate) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let Routing { provider, model, api_key } = read(body)?;
        let api_key = api_key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let parsed = Self { provider, model, api_key, request: read(body)? };
        parsed.request.validate().map_err(|failure| Refusal::bad(failure.message))?;
        match parsed.fault() {
            Some((field, rule)) => Err(Refusal::bad(format!("Fix `{field}`: it must {rule}."))),
            None => Ok(parsed),
        }
    }

    fn fault(&self) -> Option<(&'static str, &'static str)> {
        let Self { model, api_key, .. } = self;
        let one_line = |text: &String| !text.contains(char::is_control);
        let named = (1..=MAX_MODEL_BYTES).contains(&model.len()) && one_line(model);
        [
            (named, "model", "be one line of 1 to 256 bytes"),
            (api_key.as_ref().is_none_or(one_line), "apiKey", "be one line"),
        ]
        .into_iter()
        .find_map(|(holds, field, rule)| (!holds).then_some((field, rule)))
    }
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let clip = |text: String| text.chars().take(MAX_QUOTED_CHARS).collect::<String>();
    let refuse = |place: String, error: serde_json::Error| {
        Refusal::bad(format!("Fix {place}: {}.", clip(error.to_string())))
    };
    let mut json = serde_json::Deserializer::from_slice(body);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        let place = match error.path().to_string() {
            path if matches!(&*path, "." | "?") => "the JSON body".into(),
            path => format!("`{}`", clip(path)),
        };
        refuse(place, error.into_inner())
    })?;
    json.end().map_err(|error| refuse("the JSON body".into(), error))?;
    Ok(value)
}
