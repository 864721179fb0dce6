//! A grammar that lives in another module.

use inbrowser_contract::Failure;
use inbrowser_contract::engine::between::{GrammarCall, MatcherCall, TurnId, receive, send};
use inbrowser_engine::{Constraint, Error, Result};
use js_sys::{Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    type GrammarModule;

    #[wasm_bindgen(method, catch)]
    fn call(this: &GrammarModule, call: &str) -> std::result::Result<JsValue, JsValue>;
}

/// One turn's matcher in the grammar's module.
pub struct Matcher {
    module: GrammarModule,
    turn: TurnId,
}

impl Matcher {
    /// `module` is undefined for a turn that has no grammar.
    pub fn of(turn: TurnId, module: JsValue) -> Option<Box<dyn Constraint>> {
        let matcher = Self { module: module.unchecked_into(), turn };
        (!matcher.module.is_undefined()).then(|| Box::new(matcher) as _)
    }

    fn ask(&self, call: MatcherCall) -> Result<JsValue> {
        self.module.call(&send(&GrammarCall::Match(self.turn, call))).map_err(|thrown| match thrown
            .as_string()
            .and_then(|json| receive::<Failure>(&json).ok())
        {
            Some(gave_up) => Error::Constraint(gave_up.message),
            None => Error::ConstraintCrashed,
        })
    }
}

impl Constraint for Matcher {
    fn allowed(&mut self) -> Result<Vec<u32>> {
        Ok(self.ask(MatcherCall::Allowed)?.unchecked_ref::<Uint32Array>().to_vec())
    }

    fn forced(&mut self) -> Result<Vec<u8>> {
        Ok(self.ask(MatcherCall::Forced)?.unchecked_ref::<Uint8Array>().to_vec())
    }

    fn accept(&mut self, token: u32) -> Result<()> {
        self.ask(MatcherCall::Accept(token)).map(drop)
    }
}
