//! The grammar module, which an engine loads with its first schema or tool.

use std::cell::RefCell;

use inbrowser_contract::{ErrorCode, Failure};
use tokio::sync::Mutex;
use wasm_bindgen::JsValue;

use crate::modules::{Grammar, Matcher, Owned, Vocabulary, failure, opened};
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Grammars {
    loaded: RefCell<Option<(Grammar, Option<Vocabulary>)>>,
    /// Requests that come at once share one download.
    opening: Mutex<()>,
}

impl Grammars {
    /// Refuses a request whose schemas cannot be enforced. It needs no model.
    pub async fn check(&self, runtime: &Runtime, request: &str) -> Result<(), Failure> {
        let _alone = self.opening.lock().await;
        if self.loaded.borrow().is_none() {
            let module = opened(runtime.open_grammar().await)?;
            self.loaded.replace(Some((module, None)));
        }
        self.call(|(module, _)| module.check(request).map_err(failure))
    }

    /// The matcher of a checked request. `tokens` gives the model's tokenizer and end tokens.
    pub fn matcher(
        &self,
        request: &str,
        tokens: impl FnOnce() -> Result<(JsValue, JsValue), Failure>,
    ) -> Result<Owned<Matcher>, Failure> {
        self.call(|(module, vocabulary)| {
            let vocabulary = match vocabulary {
                Some(vocabulary) => vocabulary,
                None => {
                    let (json, ends) = tokens()?;
                    vocabulary.insert(module.vocabulary(&json, &ends).map_err(failure)?)
                }
            };
            vocabulary.matcher(request).map(Owned).map_err(failure)
        })
    }

    pub fn unload(&self) {
        self.loaded.take();
    }

    fn call<T>(
        &self,
        call: impl FnOnce(&mut (Grammar, Option<Vocabulary>)) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let gone = || {
            Failure::new(
                ErrorCode::Crashed,
                "An earlier schema crashed the grammar. Send this again.",
            )
        };
        let mut loaded = self.loaded.take().ok_or_else(gone)?;
        let result = call(&mut loaded);
        if !result.as_ref().is_err_and(|failure| failure.code == ErrorCode::Crashed) {
            self.loaded.replace(Some(loaded));
        }
        result
    }
}
