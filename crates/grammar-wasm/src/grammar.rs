//! The grammar of a whole answer: reasoning if asked for, then JSON, or text and tool calls.

use inbrowser_contract::engine::{GenerateOpts, TOOL_CALL_TAGS, ThinkingTags};
use inbrowser_contract::{FunctionSpec, ToolSpec};
use llguidance::api::{GrammarWithLexer, TopLevelGrammar};
use serde_json::{Value, json};

/// `thinking` is given when the model may reason first.
pub fn of(opts: &GenerateOpts, thinking: Option<&ThinkingTags>) -> TopLevelGrammar {
    let mut schemas = Vec::new();
    let mut named = |name: String, schema: &Value| {
        schemas.push(GrammarWithLexer {
            name: Some(name.clone()),
            ..GrammarWithLexer::from_json_schema(compact(schema))
        });
        format!("@{name}")
    };
    let json =
        opts.response_format.as_ref().map(|format| named("answer".into(), &format.json_schema));
    // Each tool's parameters are a schema of their own, so that their `$ref`s keep their meaning.
    let call = |(index, FunctionSpec { name, parameters, .. }): (usize, &FunctionSpec)| {
        let head = literal(&format!(r#"{{"name": {}, "arguments": "#, literal(name)));
        format!(r#"{head} {} "}}""#, named(format!("tool{index}"), &closed(parameters)))
    };
    let calls: Vec<String> =
        opts.tools().iter().map(ToolSpec::function).enumerate().map(call).collect();

    let [open, close] = TOOL_CALL_TAGS.map(literal);
    let answer = match (json, calls.is_empty()) {
        (Some(json), true) => json,
        (Some(json), false) => format!("{json} | {open} calls"),
        (None, _) => "TEXT | text_then_tag calls".into(),
    };
    let mut rules =
        vec![format!("answer: {answer}"), r"TEXT: /(?s:.*)/".into(), r"SPACE: /[ \n]{1,2}/".into()];
    if !calls.is_empty() {
        rules.extend([
            format!("text_then_tag[lazy]: TEXT {open}"),
            format!("calls: body (SPACE? {open} body)*"),
            // Qwen writes one call in each pair of tags, and SmolLM2 a list.
            format!(r#"body: SPACE? (call | "[" call (", " call)* "]") SPACE? {close}"#),
            format!("call: {}", calls.join(" | ")),
        ]);
    }
    rules.push(match thinking {
        Some(tags) => {
            let open = if tags.implicit_open { String::new() } else { literal(&tags.open_tag) };
            format!(
                "start: {open} thoughts SPACE? answer\nthoughts[lazy]: TEXT {}",
                literal(&tags.close_tag)
            )
        }
        None => "start: answer".into(),
    });

    let mut grammar = TopLevelGrammar::from_lark(rules.join("\n"));
    grammar.grammars.extend(schemas);
    grammar
}

fn literal(text: &str) -> String {
    json!(text).to_string()
}

/// `schema` with fixed spacing. Free white space lets a small model write nothing else.
fn compact(schema: &Value) -> Value {
    let mut schema = schema.clone();
    drop_idle_keywords(&mut schema);
    if let Some(fields) = schema.as_object_mut() {
        let spacing =
            json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "});
        fields.insert("x-guidance".into(), spacing);
    }
    schema
}

/// Removes the `propertyNames` that zod writes for a record. It says nothing, and llguidance
/// refuses the keyword.
fn drop_idle_keywords(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields
        .retain(|keyword, value| keyword != "propertyNames" || *value != json!({"type": "string"}));
    for (keyword, value) in fields {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "default" | "examples", _) => {}
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(drop_idle_keywords);
            }
            (_, Value::Array(schemas)) => schemas.iter_mut().for_each(drop_idle_keywords),
            (_, schema) => drop_idle_keywords(schema),
        }
    }
}

/// A tool's `parameters`, with no arguments but the listed ones unless it says otherwise.
fn closed(parameters: &Value) -> Value {
    let mut parameters = parameters.clone();
    if let Some(fields) = parameters.as_object_mut() {
        if fields.contains_key("properties") || fields.is_empty() {
            fields.entry("additionalProperties").or_insert(json!(false));
        }
        fields.entry("type").or_insert(json!("object"));
    }
    parameters
}
