//! An engine whose model is on this thread: one shared load, and one answer at a time.

mod grammars;

use std::cell::RefCell;
use std::rc::Rc;

use futures::future::{self, WeakShared};
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use inbrowser_contract::engine::between::{receive, send};
use inbrowser_contract::engine::{EngineEvent, EngineState, LoadProgress};
use inbrowser_contract::{ErrorCode, Failure, ModelMessage};
use inbrowser_download::{BUSY_MS, Yielder};
use js_sys::{Function, Math};
use tokio::sync::Mutex;
use wasm_bindgen::prelude::*;

use self::grammars::Grammars;
use crate::emitter::Emitter;
use crate::engine::{Backend, EngineCore, Pending};
use crate::load::{Loaded, load};
use crate::modules::{Model, failure};
use crate::options::Options;
use crate::request::Request;
use crate::runtime::Runtime;
use crate::tags::{self, Reach};

/// The core of `createEngine`.
#[wasm_bindgen(js_name = directEngine)]
pub fn direct_engine(options: JsValue, runtime: Runtime, emit: Function) -> EngineCore {
    EngineCore::new(Rc::new(Direct {
        options: Options::read(&options),
        runtime,
        emitter: Emitter::new(emit),
        loading: RefCell::default(),
        model: RefCell::default(),
        grammars: Grammars::default(),
        queue: Mutex::default().into(),
    }))
}

struct Direct {
    options: Result<Options, Failure>,
    runtime: Runtime,
    emitter: Emitter,
    /// Weak, so that a load stops when its last waiter leaves.
    loading: RefCell<Option<WeakShared<Pending<()>>>>,
    model: RefCell<Option<Loaded>>,
    grammars: Grammars,
    /// First come, first served.
    queue: std::sync::Arc<Mutex<()>>,
}

impl Direct {
    async fn load(self: Rc<Self>) -> Result<(), Failure> {
        let mut abandoned = IdleOnDrop(Some(&self.emitter));
        self.emitter.state(EngineState::Loading);
        let loaded = async {
            let options = self.options.as_ref().map_err(Clone::clone)?;
            load(options, &self.runtime, &|progress| self.emitter.load(progress)).await
        };
        let loaded = loaded.await;
        self.loading.take();
        abandoned.0.take();
        let loaded = loaded.map_err(|stop| {
            let (retryable, failure) = (stop.is_retryable(), Failure::from(stop));
            self.emitter.error(failure.clone(), retryable);
            failure
        })?;
        self.model.replace(Some(loaded));
        self.emitter.load(&LoadProgress::Ready);
        self.emitter.state(EngineState::Ready);
        Ok(())
    }

    /// Calls into the model. After a trap its memory cannot be trusted, so it is thrown away.
    fn with_model<T>(&self, call: impl FnOnce(&Model) -> Result<T, JsValue>) -> Result<T, Failure> {
        let gone = || {
            Failure::new(
                ErrorCode::Crashed,
                "The engine crashed in an earlier call. Send this again.",
            )
        };
        let result = call(&self.model.borrow().as_ref().ok_or_else(gone)?.model).map_err(failure);
        result.map_err(|failure| {
            let trapped = self.model.borrow_mut().take_if(|_| failure.code == ErrorCode::Crashed);
            let Some(Loaded { instance, .. }) = trapped else { return failure };
            let failure = instance.explain(failure);
            self.emitter.error(failure.clone(), true);
            failure
        })
    }

    /// Waits for its turn and for the model, and starts the answer.
    async fn start(
        self: Rc<Self>,
        Request { messages, opts }: Request,
    ) -> Result<LocalBoxStream<'static, Result<EngineEvent, Failure>>, Failure> {
        let capabilities = self.options.as_ref().map_err(Clone::clone)?.preset.capabilities.clone();
        let has_tools = !opts.tools().is_empty();
        if has_tools && !capabilities.supports_tools {
            let message = "This model was not trained to call tools. Leave `tools` out, or use \
                           `smollm2_1_7b`.";
            return Err(Failure::new(ErrorCode::Unsupported, message));
        }
        let thinks = opts.enable_thinking == Some(true);
        let mut thinking =
            capabilities.supports_thinking.then(|| capabilities.thinking_tags.unwrap_or_default());
        thinking.iter_mut().for_each(|tags| tags.implicit_open &= thinks);
        let grammar = (has_tools || opts.response_format.is_some())
            .then(|| send(&(&opts, thinking.as_ref().filter(|_| thinks))));

        let prepared = async {
            if let Some(grammar) = &grammar {
                self.grammars.check(&self.runtime, grammar).await?;
            }
            Rc::clone(&self).ensure_ready().await
        };
        let (place, ()) =
            future::try_join(self.queue.clone().lock_owned().map(Ok), prepared).await?;
        let tokens = || self.with_model(|model| Ok((model.tokenizer_json()?, model.end_tokens()?)));
        let matcher = grammar.map(|grammar| self.grammars.matcher(&grammar, tokens)).transpose()?;
        let entropy = (Math::random() * f64::from(u32::MAX)) as u32;
        self.with_model(|model| {
            model.start(&send(&(&messages, &opts)), entropy, matcher.as_deref())
        })?;

        let turn = (Yielder::new(&self.runtime), self, place, matcher);
        let batches = stream::try_unfold(turn, |turn| async {
            let (yielder, engine, ..) = &turn;
            yielder.yield_now().await;
            let events: Vec<EngineEvent> =
                receive(&engine.with_model(|model| model.run(BUSY_MS))?)?;
            Ok::<_, Failure>(Some((stream::iter(events), turn)))
        });
        let mut events = batches
            .map_ok(|events| events.map(Ok::<_, Failure>))
            .try_flatten()
            .map(|event| event.unwrap_or_else(Into::into))
            .boxed_local();
        if let Some(tags) = thinking {
            events = tags::split_thinking(events, tags, Reach::Leading).boxed_local();
        }
        if has_tools {
            let reach =
                if opts.response_format.is_some() { Reach::Leading } else { Reach::Anywhere };
            events = tags::parse_tool_calls(events, reach).boxed_local();
        }
        Ok(events.map(Ok).boxed_local())
    }
}

impl Backend for Direct {
    fn ensure_ready(self: Rc<Self>) -> Pending<()> {
        Box::pin(async move {
            if self.model.borrow().is_some() {
                return Ok(());
            }
            let running = self.loading.borrow().as_ref().and_then(WeakShared::upgrade);
            let load = running.unwrap_or_else(|| Rc::clone(&self).load().boxed_local().shared());
            self.loading.replace(load.downgrade());
            load.await
        })
    }

    fn count_tokens(self: Rc<Self>, messages: Vec<ModelMessage>) -> Pending<u32> {
        Box::pin(async move {
            Rc::clone(&self).ensure_ready().await?;
            Ok(self.with_model(|model| model.prompt(&send(&messages)))?.length())
        })
    }

    fn generate(
        self: Rc<Self>,
        request: Request,
    ) -> LocalBoxStream<'static, Result<EngineEvent, Failure>> {
        self.start(request).try_flatten_stream().boxed_local()
    }

    fn dispose(self: Rc<Self>) -> Pending<()> {
        self.model.take();
        self.grammars.unload();
        Box::pin(future::ok(()))
    }
}

/// Reports a load that ends by being dropped.
struct IdleOnDrop<'a>(Option<&'a Emitter>);

impl Drop for IdleOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inspect(|emitter| emitter.state(EngineState::Idle));
    }
}
