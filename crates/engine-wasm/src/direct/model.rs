//! The model's life: one load that its callers share, calls into it, and its end.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::FutureExt;
use futures::future::WeakShared;
use inbrowser_contract::engine::between::ModelCall;
use inbrowser_contract::engine::{EngineState, LoadProgress};
use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_download::Stop;
use inbrowser_js::Module;
use wasm_bindgen::JsValue;

use super::Direct;
use super::load::Loaded;
use crate::engine::Pending;

#[derive(Default)]
pub struct Model {
    loaded: RefCell<Option<Loaded>>,
    /// Weak, so that a load stops when its last waiter leaves.
    loading: RefCell<Option<WeakShared<Pending<()>>>>,
    /// What the engine's owner was last told. It stays `ready` while another tab has the weights.
    state: Cell<EngineState>,
}

impl Model {
    pub fn is_loaded(&self) -> bool {
        self.loaded.borrow().is_some()
    }
}

impl Direct {
    pub(super) async fn ensure_loaded(self: &Rc<Self>) -> Result<(), Failure> {
        if self.model.is_loaded() {
            return Ok(());
        }
        let running = self.model.loading.borrow().as_ref().and_then(WeakShared::upgrade);
        let load = running.unwrap_or_else(|| Rc::clone(self).load().boxed_local().shared());
        self.model.loading.replace(load.downgrade());
        load.await
    }

    async fn load(self: Rc<Self>) -> Result<(), Failure> {
        let _abandoned = IdleOnDrop(&self);
        if self.model.state.get() != EngineState::Ready {
            self.enter(EngineState::Loading);
        }
        let loaded = self.load_and_warm_up().await;
        self.model.loading.take();
        let loaded = loaded.map_err(|stop| {
            let (retryable, failure) = (stop.is_retryable(), Failure::from(stop));
            self.enter_error(failure.clone(), retryable);
            failure
        })?;
        self.model.loaded.replace(Some(loaded));
        self.runtime.prefetch();
        if self.is_loading() {
            self.emitter.load(&LoadProgress::Ready);
            self.enter(EngineState::Ready);
        }
        Ok(())
    }

    async fn load_and_warm_up(&self) -> Result<Loaded, Stop> {
        // Weights that were given up come back unseen, unless they must be downloaded again.
        let report_download = |progress: &LoadProgress| {
            self.enter(EngineState::Loading);
            self.emitter.load(progress);
        };
        let loaded = Loaded::load(self.options()?, &self.runtime, &report_download).await?;
        if self.is_loading() {
            self.emitter.load(&loaded.init_step().await?);
            self.emitter.load(&LoadProgress::Warmup);
        }
        let index = self.read_context_index().await;
        self.yielder.yield_now().await;
        for (call, attached) in
            [(ModelCall::WarmUp, &JsValue::UNDEFINED), (ModelCall::OpenContext, &index)]
        {
            loaded.module.call_with(&call, attached).map_err(|failure| loaded.explain(failure))?;
        }
        Ok(loaded)
    }

    /// Calls into the model. After a trap its memory cannot be trusted, so it is thrown away, and
    /// every turn ends.
    pub(super) fn with_model<T>(
        &self,
        call: impl FnOnce(&Module) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        call(&self.module()?).map_err(|failure| self.discard_if_trapped(failure))
    }

    /// [`with_model`](Self::with_model), for a call whose reply is not JSON.
    pub(super) fn call_model(
        &self,
        call: &ModelCall,
        attached: &JsValue,
    ) -> Result<JsValue, Failure> {
        self.with_model(|model| model.call_with(call, attached))
    }

    /// Lets go of the model, its threads and its grammars.
    pub(super) fn unload(&self) {
        self.grammars.unload();
        self.model.loaded.take();
    }

    fn module(&self) -> Result<Module, Failure> {
        let module = self.model.loaded.borrow().as_ref().map(|loaded| loaded.module.clone());
        let message = "The engine crashed in an earlier call. Send this again.";
        module.ok_or_else(|| Failure::new(ErrorCode::Crashed, message))
    }

    fn discard_if_trapped(&self, failure: Failure) -> Failure {
        let failure = match &*self.model.loaded.borrow() {
            Some(loaded) if failure.code == ErrorCode::Crashed => loaded.explain(failure),
            _ => return failure,
        };
        self.unload();
        self.turns.fail_all(&failure);
        self.enter_error(failure.clone(), true);
        failure
    }

    fn is_loading(&self) -> bool {
        self.model.state.get() == EngineState::Loading
    }

    fn enter(&self, state: EngineState) {
        if self.model.state.replace(state) != state {
            self.emitter.state(state);
        }
    }

    fn enter_error(&self, failure: Failure, retryable: bool) {
        self.model.state.set(EngineState::Error);
        self.emitter.error(failure, retryable);
    }
}

/// Reports a load that ends by being dropped.
struct IdleOnDrop<'a>(&'a Direct);

impl Drop for IdleOnDrop<'_> {
    fn drop(&mut self) {
        if self.0.is_loading() {
            self.0.enter(EngineState::Idle);
        }
    }
}
