//! One request for one file of a model, from some offset on.

use futures::StreamExt;
use futures::stream::{self, LocalBoxStream};
use inbrowser_contract::Failure;
use inbrowser_js::{AbortOnDrop, describe, get, js_chunks, retry_after_ms};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use web_sys::Response;

use super::backoff::Setback;
use super::refusal::{Refusal, refusal};
use crate::Runtime;
use crate::stop::download_failed;

/// What a request found.
pub enum Opened {
    File(Source),
    /// There is no such file. For a 403, this holds what to say if the model cannot do without it.
    Absent(Option<Failure>),
}

/// A response whose body is being read.
pub struct Source {
    url: String,
    /// Where in the file the next bytes belong.
    pub offset: u64,
    /// The `ETag`, or failing that the date, by which a changed file shows.
    pub version: Option<String>,
    /// The whole file's length, if the server tells.
    pub size: Option<u64>,
    /// Bytes to pass over, because the server ignored the range.
    skip: u64,
    body: LocalBoxStream<'static, Result<Uint8Array, JsValue>>,
    _open: AbortOnDrop,
}

impl Source {
    /// Asks for `url` from `offset` on. With `doubt_pages`, HTML is taken for a sign-in page.
    pub async fn open(
        runtime: &Runtime,
        url: &str,
        offset: u64,
        doubt_pages: bool,
    ) -> Result<Opened, Setback> {
        let open = AbortOnDrop::default();
        let response = runtime.fetch_from(url, offset as f64, &open.signal()).await;
        let response: Response = response
            .map_err(|thrown| setback(url, &thrown, Setback::Unreachable))?
            .unchecked_into();
        let header = |name: &str| response.headers().get(name).ok().flatten();
        let is_page = header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
        let (skip, body) = match response.status() {
            // Taken for the file, a network's sign-in page would cost all that is already here.
            200 if is_page && (offset > 0 || doubt_pages) => return Err(Setback::SignInPage),
            403 if is_page && offset > 0 => return Err(Setback::SignInPage),
            200 => (offset, response.body()),
            206 => (0, response.body()),
            // All of the file was already here.
            416 if offset > 0 => (0, None),
            status => {
                let (code, message) = (header("x-error-code"), header("x-error-message"));
                return match refusal(url, status, code.as_deref(), message.as_deref()) {
                    Refusal::Absent(forbidden) => Ok(Opened::Absent(forbidden)),
                    Refusal::Lasting(failure) => Err(Setback::Lasting(failure)),
                    Refusal::Busy => {
                        let asked_ms =
                            header("retry-after").map_or(0, |when| retry_after_ms(&when));
                        Err(Setback::Busy { status, asked_ms })
                    }
                };
            }
        };
        let length = header("content-length")
            .filter(|_| header("content-encoding").is_none() && body.is_some());
        Ok(Opened::File(Self {
            url: url.to_owned(),
            offset,
            version: header("etag")
                .map(|tag| tag.trim_start_matches("W/").to_owned())
                .or_else(|| header("last-modified")),
            size: length
                .and_then(|length| (length.parse::<u64>().ok()? + offset).checked_sub(skip)),
            skip,
            body: stream::iter(body).flat_map(js_chunks).boxed_local(),
            _open: open,
        }))
    }

    /// The next bytes, or `None` at the end of the file.
    pub async fn read(&mut self) -> Result<Option<Uint8Array>, Setback> {
        let bytes = self.body.next().await.transpose();
        let mut bytes = bytes.map_err(|thrown| setback(&self.url, &thrown, Setback::Broken))?;
        if let Some(bytes) = &mut bytes {
            let skipped = self.skip.min(bytes.length().into());
            *bytes = bytes.subarray(skipped as u32, bytes.length());
            self.skip -= skipped;
            self.offset += u64::from(bytes.length());
        }
        Ok(bytes)
    }

    /// Ends the connection, and says which file it was in, and where.
    pub fn close(self) -> (String, u64) {
        (self.url, self.offset)
    }
}

/// What `fetch` or a body threw, as a setback of `kind`. No wait mends a file on the disk.
fn setback(url: &str, thrown: &JsValue, kind: fn(String) -> Setback) -> Setback {
    // Node says only "fetch failed", and keeps the reason in `cause`.
    let reason = get(&get(thrown, "cause"), "message").as_string().filter(|text| !text.is_empty());
    let reason = reason.unwrap_or_else(|| describe(thrown));
    if url.starts_with("file:") {
        return Setback::Lasting(download_failed(url, &reason, "Check the file"));
    }
    kind(reason)
}
