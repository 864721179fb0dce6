//! The body of a start request.

use inbrowser_contract::{Failure, ModelRequest, from_json, require};
use serde::{Deserialize, Serialize};

const MAX_MODEL_BYTES: usize = 256;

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

    pub(crate) fn parse(body: &[u8]) -> Result<Self, Failure> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let Routing { provider, model, api_key } = from_json("the JSON body", body)?;
        let request: ModelRequest = from_json("the JSON body", body)?;
        request.validate()?;

        let api_key = api_key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let one_line = |text: &String| !text.contains(char::is_control);
        let named = (1..=MAX_MODEL_BYTES).contains(&model.len()) && one_line(&model);
        require(&[
            (named, "model", "be one line of 1 to 256 bytes"),
            (api_key.as_ref().is_none_or(one_line), "apiKey", "be one line"),
        ])?;
        Ok(Self { provider, model, api_key, request })
    }
}
