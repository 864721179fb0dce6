//! An engine whose model is on this thread.
//!
//! | File | Job |
//! |---|---|
//! | `model`, `load` | One shared load, and the calls into the model's module |
//! | `turns` | Starts answers, runs the model, and hands each event to its reader |
//! | `grammars` | The grammar's module |
//! | `context` | Reads and writes the saved context |
//! | `tabs` | Gives up the weights when another tab has them |

mod context;
mod grammars;
mod load;
mod model;
mod tabs;
mod turns;

use std::rc::Rc;

use futures::{StreamExt, TryFutureExt};
use inbrowser_contract::engine::between::ModelCall;
use inbrowser_contract::engine::{EngineEvent, EngineUsage};
use inbrowser_contract::{Failure, ModelMessage};
use inbrowser_download::Yielder;
use js_sys::Function;
use wasm_bindgen::prelude::*;

use self::context::Context;
use self::grammars::Grammars;
use self::model::Model;
use self::tabs::Tabs;
use self::turns::Turns;
use crate::emitter::Emitter;
use crate::engine::{Answer, Engine, EngineCore, Pending};
use crate::options::Options;
use crate::request::Request;
use crate::runtime::Runtime;

/// The core of `createEngine`.
#[wasm_bindgen(js_name = directEngine)]
pub fn direct_engine(options: JsValue, runtime: Runtime, emit: Function) -> EngineCore {
    EngineCore::new(open(&options, runtime, Emitter::new(emit)))
}

/// An engine on this thread. It reports wrong `options` when it is first called.
pub fn open(options: &JsValue, runtime: Runtime, emitter: Emitter) -> Rc<dyn Engine> {
    let (model, turns, grammars, context, tabs) = Default::default();
    let options = Options::read(options);
    let yielder = Yielder::new(&runtime);
    Rc::new(Direct { options, runtime, emitter, yielder, model, turns, grammars, context, tabs })
}

struct Direct {
    options: Result<Options, Failure>,
    runtime: Runtime,
    emitter: Emitter,
    /// For the work beside the model's own: starting turns, and copying pages.
    yielder: Yielder,
    model: Model,
    turns: Turns,
    grammars: Grammars,
    context: Context,
    tabs: Tabs,
}

impl Direct {
    fn options(&self) -> Result<&Options, Failure> {
        self.options.as_ref().map_err(Clone::clone)
    }
}

impl Engine for Direct {
    fn ensure_ready(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            let _in_use = self.mark_in_use();
            self.ensure_loaded().await
        })
    }

    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32> {
        Box::pin(async move {
            let _in_use = self.mark_in_use();
            self.ensure_loaded().await?;
            let tokens: Vec<u32> =
                self.with_model(|model| model.call(&ModelCall::Prompt(messages)))?;
            Ok(tokens.len() as u32)
        })
    }

    fn generate(self: Rc<Self>, request: Request) -> Answer {
        self.start(request, false).try_flatten_stream().boxed_local()
    }

    fn prefill(self: Rc<Self>, request: Request) -> Pending<EngineUsage> {
        Box::pin(async move {
            match self.start(request, true).await?.next().await.transpose()? {
                Some(EngineEvent::Usage(usage)) => Ok(usage),
                Some(EngineEvent::Error { code, message, .. }) => Err(Failure { code, message }),
                _ => Err(Failure::incomplete()),
            }
        })
    }

    fn forget_context(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move { self.forget().await })
    }

    fn dispose(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            self.tabs.leave();
            self.save_context().await;
            self.unload();
            self.context.clear_memory();
            Ok(())
        })
    }
}
