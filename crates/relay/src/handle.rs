use std::sync::Arc;

use tokio::sync::oneshot;

use crate::relay::Shared;
use crate::{Id, Level};

/// A provider's hold on its job. One that cleans up after its stream is dropped keeps this until it
/// is done, and a stopping relay waits for that.
pub struct JobHandle {
    pub(crate) relay: Arc<Shared>,
    pub(crate) id: Id,
    pub(crate) key: String,
    pub(crate) guarded: bool,
    pub(crate) _held: oneshot::Sender<()>,
}

impl JobHandle {
    /// Whether the caller was authorized, or asked for an allowed `Host`.
    pub fn is_guarded(&self) -> bool {
        self.guarded
    }

    /// Logs a failure that was not written for readers, less the keys in it.
    pub fn log_failure(&self, cause: String) {
        let cause = self.relay.redact(cause, &self.key);
        self.relay.log(Level::Error, "The provider failed", Some(self.id), &cause);
    }
}
