//! Requests that carry on through outages. [`Backoff`] decides, and this does the waiting.

use std::cell::RefCell;
use std::pin::pin;

use inbrowser_contract::before;
use inbrowser_contract::engine::WaitReason;
use inbrowser_js::sleep;
use js_sys::{Date, Math, Uint8Array};

use super::backoff::{Backoff, SILENCE_MS, Setback, Wait};
use super::source::{Opened, Source};
use crate::{ModelFiles, Runtime, Stop};

const DEFAULT_RETRY_MS: u32 = 60_000;
/// After this much silence, the progress says that it waits.
const QUIET_MS: u32 = 3000;
/// `navigator.onLine` is polled, since not every browser sends a worker the `online` event.
const ONLINE_POLL_MS: u32 = 250;

/// Is told each time that a wait begins.
type OnWait<'a> = &'a dyn Fn(WaitReason);

/// Fetches one model's files.
pub struct Fetcher<'a> {
    pub files: ModelFiles<'a>,
    pub runtime: &'a Runtime,
    backoff: RefCell<Backoff>,
}

impl<'a> Fetcher<'a> {
    pub fn new(files: ModelFiles<'a>, runtime: &'a Runtime) -> Self {
        let limit_ms = files.retry_ms.unwrap_or(DEFAULT_RETRY_MS);
        Self { files, runtime, backoff: Backoff::new(limit_ms).into() }
    }

    /// For a caller that shows no progress and cannot be aborted: it tries again only briefly.
    pub fn impatient(mut self) -> Self {
        self.backoff.get_mut().impatient = true;
        self
    }

    /// Asks for `file` from `offset` on, until the server answers or it is time to give up.
    pub async fn open(&self, file: &str, offset: u64, on_wait: OnWait<'_>) -> Result<Opened, Stop> {
        let url = self.files.file_url(file);
        loop {
            let doubt_pages = self.backoff.borrow().doubts_pages();
            let request = Source::open(self.runtime, &url, offset, doubt_pages);
            match self.unless_silent(request, on_wait).await {
                Ok(opened) => {
                    let mut backoff = self.backoff.borrow_mut();
                    backoff.answered(self.runtime.is_online());
                    if let Opened::Absent(_) = opened {
                        backoff.moved(0);
                    }
                    return Ok(opened);
                }
                Err(setback) => self.back_off(&url, offset, setback, on_wait).await?,
            }
        }
    }

    /// The next bytes, or `None` at the end of the file. After a setback, back off and open it again.
    pub async fn read(
        &self,
        source: &mut Source,
        on_wait: OnWait<'_>,
    ) -> Result<Option<Uint8Array>, Setback> {
        let bytes = self.unless_silent(source.read(), on_wait).await?;
        if let Some(bytes) = bytes.as_ref().filter(|bytes| bytes.length() > 0) {
            self.backoff.borrow_mut().moved(bytes.length().into());
        }
        Ok(bytes)
    }

    /// Waits until it is time to ask for `url` again, or gives up.
    pub async fn back_off(
        &self,
        url: &str,
        offset: u64,
        setback: Setback,
        on_wait: OnWait<'_>,
    ) -> Result<(), Stop> {
        let online = self.runtime.is_online();
        let wait = self.backoff.borrow_mut().after(&setback, online, Math::random());
        let Some(Wait { ms, reason }) = wait else {
            return Err(self.backoff.borrow().give_up(url, offset, setback, online));
        };
        if ms > 0 {
            on_wait(reason);
        }
        if reason == WaitReason::Offline {
            before(sleep(ms), self.until_online()).await;
        } else {
            sleep(ms).await;
        }
        Ok(())
    }

    async fn until_online(&self) {
        while !self.runtime.is_online() {
            sleep(ONLINE_POLL_MS).await;
        }
    }

    async fn unless_silent<T>(
        &self,
        step: impl Future<Output = Result<T, Setback>>,
        on_wait: OnWait<'_>,
    ) -> Result<T, Setback> {
        let mut step = pin!(step);
        if let Some(result) = before(sleep(QUIET_MS), &mut step).await {
            return result;
        }
        on_wait(if self.runtime.is_online() { WaitReason::Network } else { WaitReason::Offline });
        let since = Date::now();
        let result = before(sleep(SILENCE_MS - QUIET_MS), step).await.ok_or(Setback::Silent)?;
        let took_ms = QUIET_MS.saturating_add((Date::now() - since) as u32);
        result.inspect_err(|_| self.backoff.borrow_mut().failed_after(took_ms))
    }
}
