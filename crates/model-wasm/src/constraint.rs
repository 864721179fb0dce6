//! A grammar that lives in another module, which only pages that use one download.

use inbrowser_engine::{Constraint, Error, Result};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// The grammar module's `Matcher`.
    pub type Matcher;

    #[wasm_bindgen(method, catch, js_name = allowed)]
    fn allowed_tokens(this: &Matcher) -> std::result::Result<Vec<u32>, JsValue>;
    #[wasm_bindgen(method, catch, js_name = forced)]
    fn forced_bytes(this: &Matcher) -> std::result::Result<Vec<u8>, JsValue>;
    #[wasm_bindgen(method, catch, js_name = accept)]
    fn accept_token(this: &Matcher, token: u32) -> std::result::Result<(), JsValue>;
}

fn gave_up(thrown: JsValue) -> Error {
    Error::Constraint(thrown.as_string().unwrap_or_else(|| "the grammar crashed".into()))
}

impl Constraint for Matcher {
    fn allowed(&mut self) -> Result<Vec<u32>> {
        self.allowed_tokens().map_err(gave_up)
    }

    fn forced(&mut self) -> Result<Vec<u8>> {
        self.forced_bytes().map_err(gave_up)
    }

    fn accept(&mut self, token: u32) -> Result<()> {
        self.accept_token(token).map_err(gave_up)
    }
}
