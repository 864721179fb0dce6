//! The grammar's module, which an engine opens with its first schema or tool, and again after a trap.

use std::cell::{Cell, RefCell};

use inbrowser_contract::engine::between::{GrammarCall, GrammarRequest, ModelCall, TurnId};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_js::{Module, opened};
use tokio::sync::Mutex;
use wasm_bindgen::JsValue;

use super::Direct;
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Grammars {
    module: RefCell<Option<Module>>,
    has_vocabulary: Cell<bool>,
    /// Requests that come at once share one instance.
    opening: Mutex<()>,
}

/// One turn's place in the grammar's module.
pub struct Matcher {
    module: Module,
    turn: TurnId,
}

impl Matcher {
    pub fn module(&self) -> JsValue {
        self.module.clone().into()
    }
}

impl Drop for Matcher {
    fn drop(&mut self) {
        // It fails only in an instance that has trapped, and that is thrown away whole.
        let _ = self.module.call_with(&GrammarCall::End(self.turn), &JsValue::UNDEFINED);
    }
}

impl Grammars {
    /// Refuses a request whose schemas cannot be enforced. It needs no model, so it spares a download.
    pub async fn check(&self, runtime: &Runtime, request: &GrammarRequest) -> Result<(), Failure> {
        let check = GrammarCall::Check(Box::new(request.clone()));
        self.call(&self.open(runtime).await?, &check, &JsValue::UNDEFINED)
    }

    pub fn unload(&self) {
        self.module.take();
    }

    async fn open(&self, runtime: &Runtime) -> Result<Module, Failure> {
        let _alone = self.opening.lock().await;
        if let Some(module) = &*self.module.borrow() {
            return Ok(module.clone());
        }
        let module: Module = opened(runtime.open_grammar().await)?;
        self.module.replace(Some(module.clone()));
        self.has_vocabulary.set(false);
        Ok(module)
    }

    fn call(&self, module: &Module, call: &GrammarCall, attached: &JsValue) -> Result<(), Failure> {
        module.call_with(call, attached).map(drop).inspect_err(|failure| {
            if failure.code == ErrorCode::Crashed {
                self.unload();
            }
        })
    }
}

impl Direct {
    /// The matcher of a request, for the model that is loaded.
    pub(super) async fn start_matcher(
        &self,
        turn: TurnId,
        request: GrammarRequest,
    ) -> Result<Matcher, Failure> {
        let (grammars, nothing) = (&self.grammars, &JsValue::UNDEFINED);
        let module = grammars.open(&self.runtime).await?;
        if !grammars.has_vocabulary.get() {
            let end_tokens = self.with_model(|model| model.call(&ModelCall::EndTokens))?;
            let tokenizer = self.call_model(&ModelCall::Tokenizer, nothing)?;
            grammars.call(&module, &GrammarCall::Vocabulary(end_tokens), &tokenizer)?;
            grammars.has_vocabulary.set(true);
        }
        grammars.call(&module, &GrammarCall::Start(turn, Box::new(request)), nothing)?;
        Ok(Matcher { module, turn })
    }
}
