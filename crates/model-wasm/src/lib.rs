//! The model in WebAssembly. Every call is synchronous and short, and each engine has its own
//! instance, so a trap stays inside it and disposing returns its memory.

mod constraint;
mod threads;

use inbrowser_contract::engine::between::{ModelCall, Progress, receive, send, thrown};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_engine::{Cpu, LoadOptions, Loader, Model, Scheduler};
use js_sys::{Float32Array, Uint8Array};
use wasm_bindgen::prelude::*;

use crate::constraint::Matcher;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

/// Whether this machine gives the kernels' known result.
#[wasm_bindgen(js_name = selfCheck)]
pub fn self_check() -> bool {
    inbrowser_kernels::self_check()
}

/// The module, with nothing loaded.
#[wasm_bindgen]
pub fn open() -> Module {
    Module::default()
}

/// A model as it is loaded, and then the turns that run on it.
#[wasm_bindgen]
#[derive(Default)]
pub struct Module {
    loader: Loader,
    model: Option<Model>,
    scheduler: Option<Scheduler<Cpu>>,
}

#[wasm_bindgen]
impl Module {
    /// Answers the JSON of a [`ModelCall`].
    pub fn call(&mut self, call: &str, attached: JsValue) -> Result<JsValue, String> {
        receive(call).and_then(|call| self.answer(call, attached)).map_err(thrown)
    }
}

impl Module {
    fn answer(&mut self, call: ModelCall, attached: JsValue) -> Result<JsValue, Failure> {
        let bytes = || attached.dyn_ref().map(Uint8Array::to_vec).unwrap_or_default();
        match call {
            ModelCall::Load { chat_template, context_window } => {
                let context_window = Some(context_window as usize);
                self.loader = Loader::new(LoadOptions { chat_template, context_window });
            }
            ModelCall::Push => self.loader.push(&bytes())?,
            ModelCall::Finish => {
                let model = std::mem::take(&mut self.loader).finish(threads::pool())?;
                return Ok(send(&self.model.insert(model).chat.window).into());
            }
            ModelCall::WarmUp => {
                let model = self.model()?;
                self.scheduler =
                    Some(Scheduler::new(model.chat.clone(), model.cpu(), model.warm_up()?));
            }
            ModelCall::Prompt(messages) => {
                return Ok(send(&self.model()?.chat.prompt(&messages)?).into());
            }
            ModelCall::Evaluate { tokens, batch, wanted } => {
                let logits = self.model()?.evaluate(&tokens, batch, wanted)?;
                return Ok(Float32Array::from(&logits[..]).into());
            }
            ModelCall::Tokenizer => return Ok(self.model()?.chat.tokenizer_json().into()),
            ModelCall::EndTokens => return Ok(send(&self.model()?.chat.end_tokens).into()),
            ModelCall::Start(request) => {
                let constraint = Matcher::of(request.id, attached);
                self.scheduler()?.start(*request, constraint, now())?;
            }
            ModelCall::Abort(turn) => self.scheduler()?.abort(turn),
            ModelCall::Run(budget_ms) => return Ok(send(&run(self.scheduler()?, budget_ms)).into()),
            ModelCall::OpenContext => self.scheduler()?.open_context(&bytes()),
            ModelCall::Supply(name) => self.scheduler()?.supply(&name, &bytes()),
            ModelCall::PlanSave { limit_bytes } => {
                return Ok(send(&self.scheduler()?.plan_save(&bytes(), limit_bytes)).into());
            }
            ModelCall::Export(name) => {
                let file = self.scheduler()?.export(&name);
                return Ok(file.as_deref().map(Uint8Array::from).into());
            }
            ModelCall::Forget => self.scheduler()?.forget(),
        }
        Ok(JsValue::UNDEFINED)
    }

    fn model(&self) -> Result<&Model, Failure> {
        self.model.as_ref().ok_or_else(not_loaded)
    }

    fn scheduler(&mut self) -> Result<&mut Scheduler<Cpu>, Failure> {
        self.scheduler.as_mut().ok_or_else(not_loaded)
    }
}

fn run(scheduler: &mut Scheduler<Cpu>, budget_ms: f64) -> Progress {
    let (deadline, mut progress) = (now() + budget_ms, Progress::default());
    loop {
        scheduler.step(now, &mut progress);
        let has_news = progress.idle || !progress.events.is_empty() || !progress.wanted.is_empty();
        if has_news || now() >= deadline {
            return progress;
        }
    }
}

fn not_loaded() -> Failure {
    Failure::new(ErrorCode::NotReady, "The model has not been loaded. Load it first.")
}
