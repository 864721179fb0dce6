//! Tells a JSON Schema from what gets passed in place of one. A schema ignores the keywords that it
//! does not know, so a zod object or `{ city: 'string' }` would allow any answer.

use serde_json::Value;

use crate::{Failure, ResponseFormat, ToolSpec, require};

/// The keywords that say what a value holds.
const SHAPING: &str = "properties patternProperties additionalProperties propertyNames required \
    minProperties maxProperties items prefixItems minItems maxItems uniqueItems contains pattern \
    format minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf enum \
    const allOf anyOf oneOf not if $ref unevaluatedProperties unevaluatedItems additionalItems \
    dependentRequired dependentSchemas dependencies";

/// Those that say no more than its type, or nothing.
const BARE: &str = "type title description default example examples deprecated readOnly writeOnly \
    nullable definitions contentEncoding contentMediaType contentSchema id";

fn is_schema(value: &Value) -> bool {
    let Some(fields) = value.as_object() else { return value.is_boolean() };
    let among = |keywords: &str, key: &str| keywords.split(' ').any(|keyword| keyword == key);
    let is_bare = |key: &String| among(BARE, key) || key.starts_with('$') || key.starts_with("x-");
    fields.keys().any(|key| among(SHAPING, key)) || fields.keys().all(is_bare)
}

pub(crate) fn check_schemas(
    format: Option<&ResponseFormat>,
    tools: &[ToolSpec],
) -> Result<(), Failure> {
    const RULE: &str = "be a JSON Schema, such as { type: 'object', properties: { … } }. For zod, \
        pass z.toJSONSchema(schema); for OpenAI's wrapper, its `schema`";
    let wrong = tools.iter().position(|tool| !is_schema(&tool.function().parameters));
    let parameters = format!("tools[{}].function.parameters", wrong.unwrap_or_default());
    let answer = format.is_none_or(|format| is_schema(&format.json_schema));
    require(&[(answer, "responseFormat.jsonSchema", RULE), (wrong.is_none(), &parameters, RULE)])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn schemas_pass_with_or_without_keywords_of_their_own() {
        for schema in [
            json!(true),
            json!({}),
            json!({"$schema": "x", "type": "object", "description": "Anything", "x-order": 1}),
            json!({"type": "object", "properties": {}, "propertyOrdering": []}),
            json!({"type": "object", "unevaluatedProperties": false}),
            json!({"$ref": "#/$defs/a", "$defs": {"a": {}}}),
        ] {
            assert!(is_schema(&schema), "{schema}");
        }
    }

    #[test]
    fn what_would_enforce_nothing_does_not() {
        for mistake in [
            json!({"def": {"type": "object", "shape": {}}, "type": "object"}),
            json!({"name": "answer", "strict": true, "schema": {"type": "object"}}),
            json!({"title": "string", "city": "string"}),
            json!(r#"{"type": "object"}"#),
            json!(null),
        ] {
            assert!(!is_schema(&mistake), "{mistake}");
        }
    }
}
