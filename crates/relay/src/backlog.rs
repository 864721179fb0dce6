use parking_lot::Mutex;

/// Work for a task that runs only while there is some.
pub struct Backlog<T>(Mutex<Option<Vec<T>>>);

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Backlog<T> {
    /// Adds `item`, and calls `start_worker` unless one is running.
    pub fn push(&self, item: T, start_worker: impl FnOnce()) {
        let mut items = self.0.lock();
        let idle = items.is_none();
        items.get_or_insert_default().push(item);
        drop(items);
        if idle {
            start_worker();
        }
    }

    pub fn has_worker(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Everything added since the last call. On `None` the worker must end.
    pub fn take(&self) -> Option<Vec<T>> {
        let mut items = self.0.lock();
        let taken = items.take().filter(|taken| !taken.is_empty())?;
        *items = Some(Vec::with_capacity(taken.len()));
        Some(taken)
    }
}
