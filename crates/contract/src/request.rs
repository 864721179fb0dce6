use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sampling::with_sampling;
use crate::schema::check_schemas;
use crate::{Failure, require};

with_sampling! {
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
        /// What to do with a chat that is longer than the context window. Only the on-device
        /// engine trims: a provider ends such a chat with `context_overflow`. Default: `error`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub overflow: Option<Overflow>,
    }
}

impl ModelRequest {
    /// Refuses a request that no model can answer, and names the field.
    pub fn validate(&self) -> Result<(), Failure> {
        check_messages(&self.messages)?;
        require(&[
            (!self.messages.is_empty(), "messages", "hold at least one message"),
            (self.max_output_tokens != Some(0), "maxOutputTokens", "be 1 or more"),
        ])?;
        check_schemas(self.response_format.as_ref(), &self.tools)?;
        self.sampling().validate()
    }

    /// The tools that the model may call in this turn.
    pub fn enabled_tools(&self) -> &[ToolSpec] {
        if self.tool_use_enabled == Some(false) { &[] } else { &self.tools }
    }
}

/// Refuses a message whose content would never reach the model, and names the field.
pub fn check_messages(messages: &[ModelMessage]) -> Result<(), Failure> {
    for (at, message) in messages.iter().enumerate() {
        if let Some((field, rule)) = message.unread_content() {
            require(&[(false, &format!("messages[{at}].{field}"), rule)])?;
        }
    }
    Ok(())
}

/// What to do with a chat that is longer than the context window.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(target_family = "wasm", derive(tsify::Tsify))]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    /// End with `context_overflow`.
    Error,
    /// Drop the oldest turns, and keep the system prompt.
    Trim,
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
    /// A message that is only text.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: Some(text.into()), ..Self::default() }
    }

    /// What it says: a tool's result, or else its text.
    pub fn content(&self) -> &str {
        self.result_json.as_deref().or(self.text.as_deref()).unwrap_or_default()
    }

    /// For a model that knows no tools: a call or a result as lines of text.
    pub fn without_tools(&self) -> Self {
        let text = self.content();
        let (role, text) = match self.role {
            Role::System | Role::User => (self.role, text.to_owned()),
            Role::Assistant => {
                let line = |call: &ToolCall| format!("Tool call: {}({})", call.name, call.args);
                let said = (!text.is_empty()).then(|| text.to_owned());
                let lines: Vec<_> =
                    said.into_iter().chain(self.tool_calls.iter().map(line)).collect();
                (Role::Assistant, lines.join("\n"))
            }
            Role::Tool => {
                let name = self.name.as_deref().unwrap_or_default();
                (Role::User, format!("Tool {name} result: {text}"))
            }
        };
        Self::new(role, text)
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
