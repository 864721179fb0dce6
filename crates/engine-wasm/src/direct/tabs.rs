//! One copy of the weights for all tabs of a site.
//!
//! Engines of one cached model tell each other when they start to use it, and when they have been
//! idle for a while. An idle one gives up its weights once it hears of a later use, and loads them
//! again at its next call. Nobody ever waits for a reply, so a frozen tab holds nobody up.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use futures::channel::oneshot;
use inbrowser_contract::before;
use inbrowser_js::{AbortOnDrop, sleep_in_background, spawn};
use js_sys::{Date, Function, Math};
use wasm_bindgen::prelude::*;

use super::Direct;

/// An engine whose last call ended this long ago is idle. Until then its next one is likely.
const IDLE_MS: u32 = 5000;

/// What an engine tells the others: since when it has been idle, or `None` while it is in use.
type IdleSince = Option<f64>;

#[derive(Debug, PartialEq, Eq)]
enum Reaction {
    Nothing,
    /// Say that this engine was used later.
    Reply,
    GiveUp,
}

fn react(own: IdleSince, theirs: IdleSince) -> Reaction {
    match own.unwrap_or(f64::INFINITY).total_cmp(&theirs.unwrap_or(f64::INFINITY)) {
        std::cmp::Ordering::Less => Reaction::GiveUp,
        std::cmp::Ordering::Equal => Reaction::Nothing,
        std::cmp::Ordering::Greater => Reaction::Reply,
    }
}

#[derive(Default)]
pub struct Tabs {
    /// Tells the others. `None` for a model that is not cached, and so could not come back unseen.
    tell: OnceCell<Option<Function>>,
    /// Closes the channel.
    open: Cell<Option<AbortOnDrop>>,
    calls: Cell<u32>,
    idle_since: Cell<IdleSince>,
    /// Stops the wait to become idle.
    timer: Cell<Option<oneshot::Sender<()>>>,
}

impl Tabs {
    pub fn leave(&self) {
        self.open.take();
    }

    fn announce(&self) {
        if let Some(Some(tell)) = self.tell.get() {
            let _ = tell.call1(&JsValue::UNDEFINED, &self.idle_since.get().into());
        }
    }
}

/// A call that needs the model. The weights stay for as long as there is one.
pub struct InUse(Rc<Direct>);

impl Drop for InUse {
    fn drop(&mut self) {
        let tabs = &self.0.tabs;
        tabs.calls.set(tabs.calls.get() - 1);
        if tabs.calls.get() > 0 {
            return;
        }
        let (timer, stopped) = oneshot::channel();
        tabs.timer.set(Some(timer));
        // The fraction breaks ties.
        let (engine, since) = (Rc::downgrade(&self.0), Date::now() + Math::random());
        spawn(async move {
            if before(sleep_in_background(IDLE_MS), stopped).await.is_none()
                && let Some(engine) = engine.upgrade()
            {
                engine.tabs.idle_since.set(Some(since));
                if engine.model.is_loaded() {
                    engine.tabs.announce();
                }
            }
        });
    }
}

impl Direct {
    pub(super) fn mark_in_use(self: &Rc<Self>) -> InUse {
        let tabs = &self.tabs;
        tabs.tell.get_or_init(|| self.join_tabs());
        tabs.timer.take();
        tabs.idle_since.take();
        if tabs.calls.replace(tabs.calls.get() + 1) == 0 {
            tabs.announce();
        }
        InUse(Rc::clone(self))
    }

    fn join_tabs(self: &Rc<Self>) -> Option<Function> {
        let (name, engine) = (self.options().ok()?.files().cache_folder()?, Rc::downgrade(self));
        let hear = Closure::<dyn Fn(JsValue)>::new(move |theirs: JsValue| {
            engine.upgrade().inspect(|engine| engine.hear(theirs.as_f64()));
        });
        let open = AbortOnDrop::default();
        let tell = self.runtime.join_tabs(&name, hear.into_js_value(), &open.signal());
        self.tabs.open.set(Some(open));
        tell.ok()
    }

    fn hear(self: &Rc<Self>, theirs: IdleSince) {
        match react(self.tabs.idle_since.get(), theirs) {
            _ if !self.model.is_loaded() && self.tabs.calls.get() == 0 => {}
            Reaction::Nothing => {}
            Reaction::Reply => self.tabs.announce(),
            Reaction::GiveUp => spawn(Rc::clone(self).give_up_weights()),
        }
    }

    async fn give_up_weights(self: Rc<Self>) {
        let (idle_since, Ok(options)) = (self.tabs.idle_since.get(), self.options()) else {
            return;
        };
        if idle_since.is_some() && options.files().is_cached(&self.runtime.store()).await {
            self.set_context_aside().await;
            if self.tabs.idle_since.get() == idle_since {
                self.unload();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which engines keep their weights, once every message has been answered.
    fn keepers(engines: &[IdleSince], first: usize) -> Vec<bool> {
        let (mut keeps, mut speakers) = (vec![true; engines.len()], vec![first]);
        for _ in 0..100 {
            let Some(speaker) = speakers.pop() else { return keeps };
            for hearer in (0..engines.len()).filter(|&hearer| hearer != speaker) {
                match react(engines[hearer], engines[speaker]) {
                    Reaction::Reply if keeps[hearer] => speakers.push(hearer),
                    Reaction::GiveUp => keeps[hearer] = false,
                    _ => {}
                }
            }
        }
        panic!("they never fall silent");
    }

    #[test]
    fn whoever_speaks_first_only_those_in_use_or_else_the_last_one_used_keep_the_weights() {
        for first in 0..3 {
            assert_eq!(keepers(&[Some(1.0), Some(3.0), Some(2.0)], first), [false, true, false]);
            assert_eq!(keepers(&[None, Some(3.0), None], first), [true, false, true]);
        }
    }
}
