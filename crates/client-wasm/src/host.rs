//! What pages, workers and Node all offer: randomness and the network's state.

use inbrowser_js::get;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    // Unlike `randomUUID`, this exists on plain http:// too.
    #[wasm_bindgen(js_namespace = crypto, js_name = getRandomValues)]
    fn fill_random(bytes: &mut [u8]);
}

/// 128 random bits, in hexadecimal.
pub fn random_key() -> String {
    let mut bytes = [0; 16];
    fill_random(&mut bytes);
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `false` only where a browser says that it is offline.
pub fn online() -> bool {
    get(&get(&js_sys::global(), "navigator"), "onLine").as_bool().unwrap_or(true)
}
