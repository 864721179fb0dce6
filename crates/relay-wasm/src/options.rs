//! `createRelay`'s options: its data comes as JSON, and its functions as `Hooks`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use inbrowser_contract::{Failure, from_json};
use inbrowser_js::describe;
use inbrowser_relay::store::Store;
use inbrowser_relay::{
    Authorize, Key, KeySource, Level, Limits, Logger, Options, Provider, Record,
};
use js_sys::Promise;
use send_wrapper::SendWrapper;
use serde::Deserialize;
use tsify::Tsify;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Request;

use crate::exchange::{Incoming, original};
use crate::provider;

#[wasm_bindgen(typescript_custom_section)]
const HOOKS: &str = "
/** The app's functions. `body` is the JSON of a `NormalizedRequest`. */
export interface Hooks {
  chat(body: string, signal: AbortSignal, guarded: boolean): AsyncIterable<ModelEvent>;
  apiKey(body: string, request: Request, context: unknown): Promise<unknown>;
  authorize(request: Request, context: unknown): Promise<unknown>;
  log(level: 'info' | 'warn' | 'error', message: string, jobId: string | undefined, detail: string): void;
}";

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    #[wasm_bindgen(typescript_type = "Hooks")]
    pub type Hooks;
    #[wasm_bindgen(method, catch)]
    pub fn chat(
        this: &Hooks,
        body: &str,
        signal: &JsValue,
        guarded: bool,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, js_name = apiKey)]
    fn api_key(this: &Hooks, body: &str, request: &Request, context: &JsValue) -> Promise;
    #[wasm_bindgen(method)]
    fn authorize(this: &Hooks, request: &Request, context: &JsValue) -> Promise;
    #[wasm_bindgen(method, catch)]
    fn log(
        this: &Hooks,
        level: &str,
        message: &str,
        job: Option<String>,
        detail: &str,
    ) -> Result<(), JsValue>;
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
struct Settings {
    #[tsify(type = "Record<string, ProviderSettings>")]
    providers: BTreeMap<String, ProviderSettings>,
    authorize: bool,
    allow_anonymous: bool,
    #[tsify(optional, type = "readonly string[]")]
    allowed_hosts: Option<Vec<String>>,
    #[tsify(optional)]
    base_path: Option<String>,
    #[serde(default)]
    limits: Limits,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "camelCase")]
struct ProviderSettings {
    key: KeyRule,
    #[tsify(optional, type = "readonly string[]")]
    models: Option<Vec<String>>,
    #[tsify(optional, type = "readonly string[]")]
    allowed_urls: Option<Vec<String>>,
}

#[derive(Deserialize, Tsify)]
#[serde(rename_all = "lowercase")]
enum KeyRule {
    Caller,
    Optional,
    Subscription,
    Fixed(String),
    Server,
}

pub fn read(json: &str, store: Arc<dyn Store>, hooks: Hooks) -> Result<Options, Failure> {
    let settings: Settings = from_json("createRelay's options", json.as_bytes())?;
    let hooks = SendWrapper::new(hooks);
    let provider = |ProviderSettings { key, models, allowed_urls }| {
        let key = match key {
            KeyRule::Caller => Key::Caller,
            KeyRule::Optional => Key::Optional,
            KeyRule::Subscription => Key::Subscription,
            KeyRule::Fixed(key) => Key::Fixed(key),
            KeyRule::Server => Key::Server(key_source(hooks.clone())),
        };
        Provider { call: provider::call(hooks.clone()), key, models, allowed_urls }
    };
    let defaults = Options::new(store);
    Ok(Options {
        providers: settings.providers.into_iter().map(|(name, it)| (name, provider(it))).collect(),
        authorize: settings.authorize.then(|| authorize(hooks.clone())),
        allow_anonymous: settings.allow_anonymous,
        allowed_hosts: settings.allowed_hosts,
        limits: settings.limits,
        base_path: settings.base_path.unwrap_or(defaults.base_path),
        logger: logger(hooks),
        ..defaults
    })
}

fn key_source(hooks: SendWrapper<Hooks>) -> KeySource {
    Box::new(move |body, head| {
        let Incoming { request, context } = original(head);
        let key = JsFuture::from(hooks.api_key(&body.to_json(), request, context));
        SendWrapper::new(key.map(|key| key.ok()?.as_string())).boxed()
    })
}

fn authorize(hooks: SendWrapper<Hooks>) -> Authorize {
    Box::new(move |head| {
        let Incoming { request, context } = original(head);
        let caller = JsFuture::from(hooks.authorize(request, context)).map(|caller| match caller {
            Ok(caller) if caller.is_string() || caller.is_falsy() => Ok(caller.as_string()),
            Ok(_) => Err("It must return the caller's id as a string, or null.".into()),
            Err(thrown) => Err(describe(&thrown)),
        });
        SendWrapper::new(caller).boxed()
    })
}

fn logger(hooks: SendWrapper<Hooks>) -> Logger {
    Box::new(move |Record { level, message, job, detail }| {
        let level = match level {
            Level::Info => "info",
            Level::Warn => "warn",
            Level::Error => "error",
        };
        // A logger that throws must not take a job with it.
        let _ = hooks.log(level, message, job.map(|job| job.to_string()), detail);
    })
}
