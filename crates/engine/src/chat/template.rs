//! The model's own Jinja, run as Hugging Face transformers runs it.

use inbrowser_contract::ModelMessage;
use inbrowser_contract::engine::GenerateOpts;
use inbrowser_weights::Description;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, Value};
use serde_json::json;

use crate::{Error, Result};

const NAME: &str = "chat";

/// Ends a template that would loop for ever. A message costs about a hundred.
const FUEL: u64 = 50_000_000;

pub struct Template {
    environment: Environment<'static>,
}

impl Template {
    /// Compiles `replacement`, or else the model's own template.
    pub fn new(replacement: Option<String>, description: &Description) -> Result<Self> {
        let replaced = replacement.is_some();
        let source = replacement.or_else(|| description.chat_template.clone());
        let source = source.ok_or_else(|| {
            Error::Replacement("the model has no template, so it must be set".into())
        })?;
        let invalid = |error: minijinja::Error| match replaced {
            true => Error::Replacement(error.to_string()),
            false => Error::bad_model(format!("its chat template is not valid: {error}")),
        };

        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()
                .map_err(invalid)?,
        );
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        environment.add_filter("tojson", to_json);
        environment.add_function(
            "raise_exception",
            |message: String| -> std::result::Result<(), _> {
                Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
            },
        );
        environment.add_global("bos_token", description.bos_token.clone().unwrap_or_default());
        environment.add_global("eos_token", description.eos_token.clone().unwrap_or_default());
        // Jinja reads any line end as a newline, so a template saved with CRLF means the same.
        environment.add_template_owned(NAME, source.replace("\r\n", "\n")).map_err(invalid)?;
        Ok(Self { environment })
    }

    /// The prompt's text. Everything that came from the caller passes through `escape`.
    pub fn render(
        &self,
        messages: &[ModelMessage],
        opts: &GenerateOpts,
        escape: &dyn Fn(&str) -> String,
    ) -> Result<String> {
        let messages = messages
            .iter()
            .map(|message| json!({"role": message.role, "content": escape(message.content())}));
        let tools: Option<serde_json::Value> = match opts.tools() {
            [] => None,
            tools => serde_json::from_str(&escape(&json!(tools).to_string())).ok(),
        };
        let context = json!({
            "messages": messages.collect::<Vec<_>>(),
            "tools": tools,
            "enable_thinking": opts.enable_thinking.unwrap_or(false),
            "add_generation_prompt": true,
        });
        let rendered = self
            .environment
            .get_template(NAME)
            .and_then(|template| template.render(Serde(&context)));
        rendered.map_err(|error| Error::Template(error.to_string()))
    }
}

/// Jinja's `tojson` without its HTML escapes, which transformers leaves out too.
fn to_json(
    value: &Value,
    indent: Option<Value>,
    options: Kwargs,
) -> std::result::Result<String, minijinja::Error> {
    options.get::<Option<bool>>("ensure_ascii")?;
    let json = minijinja::filters::tojson(value, indent, options)?.to_string();
    let escapes = [(r"\u003c", "<"), (r"\u003e", ">"), (r"\u0026", "&"), (r"\u0027", "'")];
    let unescape = |part: &str| {
        escapes.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to))
    };
    Ok(json.split(r"\\").map(unescape).collect::<Vec<_>>().join(r"\\"))
}
