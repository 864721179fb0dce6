use inbrowser_contract::{ErrorCode, Failure, misread};
use js_sys::{JSON, Reflect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_wasm_bindgen::{Deserializer, Serializer};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = String, catch)]
    fn stringify(value: &JsValue) -> Result<String, JsValue>;
}

/// `value` as plain JavaScript objects and arrays.
pub fn to_js(value: &impl Serialize) -> JsValue {
    // Only a map with non-string keys or an integer past 2^53 can fail; both become an `Error`.
    value.serialize(&Serializer::json_compatible()).unwrap_or_else(JsValue::from)
}

/// [`to_js`] for what a model wrote. That may hold an integer past 2^53 or the key `__proto__`,
/// which the direct way would refuse or misplace.
pub fn to_js_as_json(value: &impl Serialize) -> JsValue {
    JSON::parse(&serde_json::to_string(value).unwrap_throw()).unwrap_throw()
}

/// Reads the caller's argument `name`; the failure names the field that is wrong.
pub fn from_js<T: DeserializeOwned>(name: &str, value: JsValue) -> Result<T, Failure> {
    serde_path_to_error::deserialize(Deserializer::from(value)).map_err(|error| {
        let path = error.path().to_string();
        let path = path.trim_start_matches('.');
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        misread(&format!("`{name}{dot}{path}`"), &describe(&error.into_inner().into()))
    })
}

/// `object[key]`, or `undefined` where that would throw.
pub fn get(object: &JsValue, key: &str) -> JsValue {
    Reflect::get(object, &key.into()).unwrap_or_default()
}

/// Random bits, for what need not be secret.
pub fn random_u32() -> u32 {
    (js_sys::Math::random() * f64::from(u32::MAX)) as u32
}

/// The message of whatever JavaScript threw.
pub fn describe(thrown: &JsValue) -> String {
    get(thrown, "message").as_string().or_else(|| stringify(thrown).ok()).unwrap_or_default()
}

/// An `Error` with a `code`, to throw or reject with.
pub fn to_error(failure: &Failure) -> JsValue {
    let error = js_sys::Error::new(&failure.message);
    let _ = Reflect::set(&error, &"code".into(), &to_js(&failure.code));
    error.into()
}

/// The inverse of [`to_error`]. What has none of our codes gets `fallback`.
pub fn to_failure(thrown: &JsValue, fallback: ErrorCode) -> Failure {
    let code = get(thrown, "code").as_string().and_then(|code| code.parse().ok());
    Failure::new(code.unwrap_or(fallback), describe(thrown))
}

/// Where an `error` event keeps the exception that it was made from. A relay does not show such an
/// event's message to its readers. A symbol survives `{ ...event }`, and stays out of JSON.
pub fn thrown_key() -> JsValue {
    js_sys::Symbol::for_("inbrowser.thrown").into()
}
