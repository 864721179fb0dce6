use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::check_schemas;
use crate::{Failure, require};

/// One turn's input to a `ModelClient`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    /// The chat so far, oldest first.
    pub messages: Vec<ModelMessage>,
    /// The tools that the model may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
    /// `false` withholds `tools` for this turn. Default: `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_use_enabled: Option<bool>,
    /// Sampling temperature; 0 is greedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// Sample among the likeliest tokens that together have this probability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    /// Sample among this many of the likeliest tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<u32>,
    /// How hard a reasoning model thinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<ReasoningEffort>,
    /// The most tokens to write, reasoning included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    /// Strings that end the answer. They are not emitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// Makes the answer JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_format: Option<ResponseFormat>,
}

impl ModelRequest {
    /// Refuses a request that no model can answer, and names the field.
    pub fn validate(&self) -> Result<(), Failure> {
        for (at, message) in self.messages.iter().enumerate() {
            if let Some((field, rule)) = message.unread_content() {
                require(&[(false, &format!("messages[{at}].{field}"), rule)])?;
            }
        }
        require(&[
            (!self.messages.is_empty(), "messages", "hold at least one message"),
            (self.max_output_tokens != Some(0), "maxOutputTokens", "be 1 or more"),
        ])?;
        check_schemas(self.response_format.as_ref(), &self.tools)?;
        check_sampling(self.temperature, self.top_p)
    }

    /// The tools that the model may call in this turn.
    pub fn enabled_tools(&self) -> &[ToolSpec] {
        if self.tool_use_enabled == Some(false) { &[] } else { &self.tools }
    }
}

pub(crate) fn check_sampling(temperature: Option<f64>, top_p: Option<f64>) -> Result<(), Failure> {
    let up_to = |most, value: Option<f64>| value.is_none_or(|value| (0.0..=most).contains(&value));
    require(&[
        (up_to(100.0, temperature), "temperature", "be from 0 to 100"),
        (up_to(1.0, top_p), "topP", "be from 0 to 1"),
    ])
}

/// Who wrote a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The app's instructions.
    System,
    /// The person.
    #[default]
    User,
    /// The model.
    Assistant,
    /// The result of a tool call.
    Tool,
}

/// One message of a chat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct ModelMessage {
    /// Who wrote it.
    pub role: Role,
    /// What they wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// For `assistant`: the calls that the model made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// For `tool`: the `id` of the call that this answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// For `tool`: the tool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// For `tool`: the result, as JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_json: Option<String>,
    /// Other APIs' name for `text`. What is sent under it alone would vanish from the prompt.
    #[doc(hidden)]
    #[serde(default, skip_serializing, rename = "content")]
    pub foreign_text: Option<IgnoredAny>,
    /// Where other APIs put pictures and files. No model gets them yet, so they are refused.
    #[doc(hidden)]
    #[serde(default, skip_serializing)]
    pub parts: Option<Vec<IgnoredAny>>,
    /// As `parts`.
    #[doc(hidden)]
    #[serde(default, skip_serializing)]
    pub images: Option<Vec<IgnoredAny>>,
    /// As `parts`.
    #[doc(hidden)]
    #[serde(default, skip_serializing, alias = "experimental_attachments")]
    pub attachments: Option<Vec<IgnoredAny>>,
}

impl ModelMessage {
    /// What it says: a tool's result, or else its text.
    pub fn content(&self) -> &str {
        self.result_json.as_deref().or(self.text.as_deref()).unwrap_or_default()
    }

    /// The field whose content would never reach the model, and what it must do instead.
    fn unread_content(&self) -> Option<(&'static str, &'static str)> {
        let lists =
            [("parts", &self.parts), ("images", &self.images), ("attachments", &self.attachments)];
        if let Some((field, _)) =
            lists.iter().find(|(_, list)| list.iter().flatten().next().is_some())
        {
            return Some((field, "be left out, since models here take only `text`"));
        }
        // Only the model may have said nothing. Anyone else's words are under a name that we lack.
        let speaks = self.role != Role::Assistant || self.foreign_text.is_some();
        let silent = self.text.is_none() && self.result_json.is_none();
        let field = if self.role == Role::Tool { "resultJson" } else { "text" };
        (speaks && silent).then_some((field, "hold the message, where other APIs have `content`"))
    }
}

/// A model's call of a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments, parsed.
    #[cfg_attr(target_family = "wasm", tsify(type = "unknown"))]
    pub args: Value,
    /// Opaque provider state. Send it back unchanged with the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

/// A tool that a model may call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ToolSpec {
    /// A function that the app runs.
    Function {
        /// Its name, purpose and parameters.
        function: FunctionSpec,
    },
}

impl ToolSpec {
    /// The function that this tool offers.
    pub fn function(&self) -> &FunctionSpec {
        let Self::Function { function } = self;
        function
    }
}

/// What a model needs to know to call a function.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
pub struct FunctionSpec {
    /// The name that calls carry.
    pub name: String,
    /// When to call it.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema for the arguments.
    #[cfg_attr(target_family = "wasm", tsify(type = "object"))]
    pub parameters: Value,
}

/// How hard a reasoning model thinks before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum ReasoningEffort {
    /// As little as the model allows.
    Off,
    /// Briefly.
    Low,
    /// Moderately.
    Medium,
    /// At length.
    High,
}

/// The shape that an answer must have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
pub struct ResponseFormat {
    /// A JSON Schema that the answer's text validates against.
    #[cfg_attr(target_family = "wasm", tsify(type = "object"))]
    pub json_schema: Value,
}
