//! Moves the saved context's files between the model and their folder. The model says which.
//!
//! With `persistContext` the folder is on the device. Otherwise it is in memory, and is written only
//! when the weights are given up. A file that cannot be read or written only costs a reread.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::channel::oneshot;
use futures::{StreamExt, stream};
use inbrowser_contract::engine::Priority;
use inbrowser_contract::engine::between::{CONTEXT_INDEX, ModelCall, SavePlan, receive};
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_download::{Lock, context_folder, delete_context};
use inbrowser_js::{sleep, spawn};
use js_sys::{Date, Map, Uint8Array};
use tokio::sync::Mutex;
use wasm_bindgen::{JsCast, JsValue};

use super::Direct;
use crate::options::Options;

/// The most that a model's context takes on the device: 16,000 tokens of the 360M.
const DEVICE_BYTES: u64 = 512_000_000;

/// The most that a tab keeps of its context while another has the weights: 2,500 tokens of the 360M.
const MEMORY_BYTES: u64 = 80_000_000;

/// Long work is saved this often, so that little is left to save at its end.
const SAVE_EVERY_MS: f64 = 2000.0;

/// How long an answer's end waits for a save, which a frozen tab's lock may hold up.
const SAVE_WAIT_MS: u32 = 1500;

/// A file that takes longer counts as missing.
const READ_WAIT_MS: u32 = 5000;

#[derive(Default)]
pub struct Context {
    /// The folder in memory: file names, and their bytes.
    memory: RefCell<Map>,
    /// Since when the model has read something that is not being saved.
    unsaved_since: Cell<Option<f64>>,
    writing: Mutex<()>,
    /// How often the storage has refused a save. Each time, the next one is a quarter of the size.
    refusals: Cell<u32>,
    /// For each priority, so that its files are supplied in the order asked.
    reading: [Mutex<()>; 3],
}

impl Context {
    pub fn clear_memory(&self) {
        self.memory.take();
    }
}

impl Direct {
    /// The folder's name on the device, with `persistContext`.
    fn device_folder(&self) -> Option<String> {
        let options =
            self.options().ok().filter(|options| options.settings.persist_context == Some(true))?;
        Some(context_folder(&options.preset.model, options.preset.dtype))
    }

    /// A file's bytes, or `undefined`.
    async fn read_context_file(&self, name: &str) -> JsValue {
        let Some(folder) = self.device_folder() else {
            return self.context.memory.borrow().get(&name.into());
        };
        before(sleep(READ_WAIT_MS), self.runtime.store().read(&folder, name)).await.flatten().into()
    }

    pub(super) async fn read_context_index(&self) -> JsValue {
        self.read_context_file(CONTEXT_INDEX).await
    }

    /// Supplies the files that turns are waiting for.
    pub(super) fn restore(self: &Rc<Self>, names: Vec<String>, priority: Priority) {
        if names.is_empty() {
            return;
        }
        let this = Rc::clone(self);
        spawn(async move {
            let _in_order = this.context.reading[priority as usize].lock().await;
            let read = async |name: String| (this.read_context_file(&name).await, name);
            let mut files = stream::iter(names).map(read).buffered(4);
            while let Some((file, name)) = files.next().await {
                // The model has the page from now on.
                this.context.memory.borrow().delete(&JsValue::from(&name));
                let _ = this.call_model(&ModelCall::Supply(name), &file);
                this.keep_running();
                this.yielder.yield_if_due().await;
            }
        });
    }

    /// Notes that the model has read more.
    pub(super) fn note_new_context(self: &Rc<Self>) {
        let since = self.context.unsaved_since.get().unwrap_or_else(Date::now);
        self.context.unsaved_since.set(Some(since));
        if (Date::now() - since).abs() >= SAVE_EVERY_MS && self.context.writing.try_lock().is_ok() {
            self.start_saving();
        }
    }

    /// With `persistContext`, saves what is new. The save goes on if this stops waiting for it.
    pub(super) async fn save_context(self: &Rc<Self>) {
        if let Some(saved) = self.start_saving() {
            before(sleep(SAVE_WAIT_MS), saved).await;
        }
    }

    /// The receiver ends when the save does.
    fn start_saving(self: &Rc<Self>) -> Option<oneshot::Receiver<()>> {
        let (this, folder) = (Rc::clone(self), self.device_folder()?);
        let (saving, saved) = oneshot::channel();
        spawn(async move {
            let (_saving, _alone) = (saving, this.context.writing.lock().await);
            if this.context.unsaved_since.take().is_some()
                && let Ok(lock) = Lock::acquire(&this.runtime.store(), &folder).await
            {
                before(lock.until_lost(), this.save_to_device(&lock)).await;
            }
        });
        Some(saved)
    }

    async fn save_to_device(&self, lock: &Lock) {
        // A context goes with its model, and must not come back after that has been deleted.
        let Ok(files) = self.options().map(Options::files) else { return };
        if files.cache_folder().is_some() && !files.is_cached(&self.runtime.store()).await {
            return;
        }
        let limit_bytes = DEVICE_BYTES.unbounded_shr(2 * self.context.refusals.get());
        let Some(SavePlan { write, keep }) = self.plan_save(limit_bytes).await else { return };
        let _ = lock.keep_only(&keep).await;
        for name in write {
            let Some(file) = self.export(&name) else { continue };
            if lock.write(&name, file).await.is_err() {
                // The storage is full, and the app has better uses for it.
                self.context.refusals.update(|count| count + 1);
                let _ = lock.clear().await;
                return;
            }
        }
    }

    /// Saves the context wherever it will be looked for, before the model is unloaded.
    pub(super) async fn set_context_aside(self: &Rc<Self>) {
        if let Some(saved) = self.start_saving() {
            let _ = saved.await;
            return;
        }
        let _alone = self.context.writing.lock().await;
        let Some(SavePlan { keep, .. }) = self.plan_save(MEMORY_BYTES).await else { return };
        let (old, kept) = (self.context.memory.take(), Map::new());
        for name in keep {
            let key = JsValue::from(&name);
            kept.set(&key, &self.export(&name).map_or_else(|| old.get(&key), JsValue::from));
            self.yielder.yield_if_due().await;
        }
        self.context.memory.replace(kept);
    }

    async fn plan_save(&self, limit_bytes: u64) -> Option<SavePlan> {
        let index = self.read_context_index().await;
        receive(&self.call_model(&ModelCall::PlanSave { limit_bytes }, &index).ok()?.as_string()?)
            .ok()
    }

    fn export(&self, name: &str) -> Option<Uint8Array> {
        self.call_model(&ModelCall::Export(name.into()), &JsValue::UNDEFINED).ok()?.dyn_into().ok()
    }

    /// The core of `forgetContext`. It also clears what an engine with other options has saved.
    pub(super) async fn forget(&self) -> Result<(), Failure> {
        let (preset, _alone) = (&self.options()?.preset, self.context.writing.lock().await);
        self.context.unsaved_since.take();
        self.context.clear_memory();
        // A model that is not loaded has nothing to forget.
        let _ = self.call_model(&ModelCall::Forget, &JsValue::UNDEFINED);
        let deleted = delete_context(&self.runtime.store(), &preset.model, None).await;
        deleted.map_err(|cause| {
            let message = format!("The saved context could not be deleted: {cause}. Try again.");
            Failure::new(ErrorCode::StoreFailed, message)
        })
    }
}
