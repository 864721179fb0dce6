//! Lenient reading and sparse writing: upstreams leave out or null any field, and reject some nulls.

use serde_json::Value;

/// The string, or `""` for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The array's items, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A token count, if there is one.
pub fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// `object` without its fields that are null, `[]` or `{}`. Nested values are left as they are.
pub fn sparse(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| match value {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        });
    }
    object
}

/// `text` parsed, or else as a JSON string.
pub fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Appends `piece` to a string that may not be there yet.
pub fn append(string: &mut Value, piece: &str) {
    match string {
        Value::String(string) => string.push_str(piece),
        absent => *absent = piece.into(),
    }
}

/// Writes the non-null fields of `update` over `totals`, which starts as null.
pub fn overlay(totals: &mut Value, update: &Value) {
    for (name, value) in update.as_object().into_iter().flatten() {
        if !value.is_null() {
            totals[name] = value.clone();
        }
    }
}
