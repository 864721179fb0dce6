//! The core's stores, as JavaScript holds them.

use std::sync::Arc;

use async_trait::async_trait;
use inbrowser_js::describe;
use inbrowser_relay::store::{self, MemoryStore, REDIS_SCRIPT, RedisScript, RedisStore, Store};
use js_sys::{Function, JSON, Promise};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

/// A store, which several relays may share.
#[wasm_bindgen]
pub struct StoreCore(Arc<dyn Store>);

#[wasm_bindgen]
impl StoreCore {
    /// A store in this module's memory.
    pub fn memory(max_bytes: Option<usize>) -> Self {
        Self(Arc::new(MemoryStore::new(max_bytes.unwrap_or(MemoryStore::DEFAULT_BYTES))))
    }

    /// A store in Redis. `run` sends `redisScript()`, and resolves to the reply.
    pub fn redis(
        #[wasm_bindgen(unchecked_param_type = "(key: string, args: string[]) => Promise<unknown>")]
        run: Function,
    ) -> Self {
        Self(Arc::new(RedisStore::new(AppClient(SendWrapper::new(run)))))
    }

    /// The Lua source of the Redis store.
    #[wasm_bindgen(js_name = redisScript)]
    pub fn redis_script() -> String {
        REDIS_SCRIPT.into()
    }

    pub(crate) fn share(&self) -> Arc<dyn Store> {
        Arc::clone(&self.0)
    }
}

struct AppClient(SendWrapper<Function>);

#[async_trait]
impl RedisScript for AppClient {
    async fn run(&self, key: String, args: Vec<String>) -> store::Result<Vec<String>> {
        // A list crosses the boundary faster as one JSON text than string by string.
        let call = async {
            let args = JSON::parse(&serde_json::to_string(&args).unwrap_or_default())?;
            let sent = self.0.call2(&JsValue::NULL, &key.into(), &args)?;
            JSON::stringify(&JsFuture::from(Promise::resolve(&sent)).await?)
                .map(|it| it.as_string())
        };
        let reply = SendWrapper::new(call).await;
        let reply = reply.map_err(|thrown| store::Error::Failed(describe(&thrown)))?;
        let not_text =
            |_| store::Error::Failed("the Redis client must give replies as strings".into());
        serde_json::from_str(&reply.unwrap_or_default()).map_err(not_text)
    }
}
