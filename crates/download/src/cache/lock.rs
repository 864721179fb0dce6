//! The right to write to a folder, which one tab or process has at a time.
//!
//! The holder sends heartbeats. Whoever waits shows their progress, and takes the lock if they stop.
//! Every write goes through the lock, so a holder that was passed over can change nothing more.

use std::cell::RefCell;
use std::future::pending;

use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::engine::between::{receive, send};
use inbrowser_js::{AbortOnDrop, sleep, to_js};
use js_sys::{Date, Math, Uint8Array};

use super::stall::{HEARTBEAT_MS, Heartbeat, StallWatch};
use super::store::{FolderLock, Store, StoreError};
use super::{clear, read_entry};
use crate::Report;

/// A waiter looks this often, or up to half as often, so that two do not stay in step.
const POLL_MS: f64 = 150.0;

/// A lock that was acquired. Dropping it releases it.
pub struct Lock {
    pub(super) folder: FolderLock,
    /// `None` once it is released.
    open: RefCell<Option<AbortOnDrop>>,
    heartbeat: RefCell<Heartbeat>,
}

impl Lock {
    /// Waits for the lock of the folder `name`, and takes it from a holder whose heartbeats stop.
    ///
    /// Work that may take seconds must run beside [`Self::until_lost`], which sends them.
    pub async fn acquire(store: &Store, name: &str) -> Result<Self, StoreError> {
        Self::acquire_with(store, name, StallWatch::for_load(0), &|_| {}).await
    }

    /// Waits until the lock is free or `watch` says to take it, and reports its holder's progress.
    pub(super) async fn acquire_with(
        store: &Store,
        name: &str,
        mut watch: StallWatch,
        report: Report<'_>,
    ) -> Result<Self, StoreError> {
        let open = AbortOnDrop::default();
        let folder = store.open_lock(name, &open.signal())?;
        let (mut steal, mut shown) = (false, None);
        while !folder.try_acquire(steal).await?.is_truthy() {
            let waited_ms = (POLL_MS * (1.0 + Math::random())) as u32;
            sleep(waited_ms).await;
            let heard = folder.last_heartbeat()?.and_then(|text| receive(&text).ok());
            let mut seen: Heartbeat = heard.unwrap_or_default();
            if seen.progress.is_none() {
                seen.progress = read_entry(store, name).await.and_then(|old| old.resume?.progress);
            }
            if seen.progress != shown {
                shown.clone_from(&seen.progress);
                shown.iter().for_each(report);
            }
            steal = watch.is_stalled(seen, waited_ms, Date::now());
        }
        let lock = Self { folder, open: Some(open).into(), heartbeat: RefCell::default() };
        lock.beat();
        Ok(lock)
    }

    /// Replaces the file `name` whole, or not at all. The first write creates the folder.
    pub async fn write(&self, name: &str, bytes: Uint8Array) -> Result<(), StoreError> {
        Ok(self.folder.write(name, bytes).await?)
    }

    /// Removes every file but `names`, and with no `names` the folder.
    pub async fn keep_only(&self, names: &[String]) -> Result<(), StoreError> {
        Ok(self.folder.keep_only(to_js(&names)).await?)
    }

    /// Removes the folder, if it is there.
    pub async fn clear(&self) -> Result<(), StoreError> {
        Ok(clear(&self.folder).await?)
    }

    /// Tells those who wait how far the download has come.
    pub(crate) fn share(&self, progress: &LoadProgress) {
        self.heartbeat.borrow_mut().progress = Some(progress.clone());
        // A hidden page's timers are slowed, and its download is not.
        let last = self.heartbeat.borrow().at.unwrap_or_default();
        if (Date::now() - last).abs() >= f64::from(HEARTBEAT_MS) {
            self.beat();
        }
    }

    /// Sends heartbeats, and returns only if another has taken the lock.
    pub async fn until_lost(&self) {
        while self.folder.is_held() {
            self.beat();
            sleep(HEARTBEAT_MS).await;
        }
        if self.open.borrow().is_none() {
            pending().await
        }
    }

    /// Lets the next one have the lock. One that is already lost stays lost.
    pub(super) fn release(&self) {
        if self.folder.is_held() {
            self.open.take();
        }
    }

    fn beat(&self) {
        let mut heartbeat = self.heartbeat.borrow_mut();
        heartbeat.at = Some(Date::now());
        // It fails on a full disk or once the lock is gone, and the next write tells of both.
        let _ = self.folder.send_heartbeat(&send(&*heartbeat));
    }
}
