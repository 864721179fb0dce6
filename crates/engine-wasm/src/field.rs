//! Reads a JavaScript value a field at a time. Native tests put JSON in its place.

use inbrowser_contract::Failure;
use inbrowser_js::{from_js, get};
use js_sys::JSON;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasm_bindgen::JsValue;

pub trait Field: Sized {
    /// A field that is not there reads as nothing, whatever `self` is.
    fn get(&self, name: &str) -> Self;
    fn text(&self) -> Option<String>;
    fn count(&self) -> Option<u32>;
    /// `None` for what JSON cannot hold, such as a cycle.
    fn json(&self) -> Option<Value>;
    /// The failure calls the value `name`.
    fn parse<T: DeserializeOwned>(self, name: &str) -> Result<T, Failure>;
}

impl Field for JsValue {
    fn get(&self, name: &str) -> Self {
        get(self, name)
    }

    fn text(&self) -> Option<String> {
        self.as_string()
    }

    fn count(&self) -> Option<u32> {
        self.as_f64().map(|count| count as u32)
    }

    fn json(&self) -> Option<Value> {
        let Some(json) = JSON::stringify(self).ok()?.as_string() else { return Some(Value::Null) };
        serde_json::from_str(&json).ok()
    }

    fn parse<T: DeserializeOwned>(self, name: &str) -> Result<T, Failure> {
        from_js(name, self)
    }
}

#[cfg(test)]
impl Field for Value {
    fn get(&self, name: &str) -> Self {
        self[name].clone()
    }

    fn text(&self) -> Option<String> {
        self.as_str().map(Into::into)
    }

    fn count(&self) -> Option<u32> {
        self.as_f64().map(|count| count as u32)
    }

    fn json(&self) -> Option<Value> {
        Some(self.clone())
    }

    fn parse<T: DeserializeOwned>(self, name: &str) -> Result<T, Failure> {
        serde_json::from_value(self)
            .map_err(|error| Failure::bad_request(format!("{name}: {error}")))
    }
}
