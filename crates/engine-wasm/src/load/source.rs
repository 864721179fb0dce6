//! One request for one file of a model, from some offset on.

use futures::StreamExt;
use futures::stream::{self, LocalBoxStream};
use inbrowser_contract::Failure;
use inbrowser_js::{AbortOnDrop, chunks, describe, get, retry_after_ms};
use js_sys::encode_uri_component;
use wasm_bindgen::prelude::*;
use web_sys::Response;

use super::backoff::Setback;
use super::refusal::{Refusal, refusal};
use super::stop::download_failed;
use crate::options::Options;
use crate::runtime::Runtime;

const HUB: &str = "https://huggingface.co";

/// Where the model's files are, without the final slash.
pub fn folder_url(options: &Options) -> String {
    let model = &options.preset.model;
    match &options.settings.weights_base_url {
        Some(base) => format!("{}/{}", base.trim_end_matches('/'), encode_path(&model.model_id)),
        None => {
            let revision = encode_uri_component(model.revision.as_deref().unwrap_or("main"));
            format!("{HUB}/{}/resolve/{revision}", encode_path(&model.model_id))
        }
    }
}

pub fn file_url(options: &Options, file: &str) -> String {
    format!("{}/{}", folder_url(options), encode_path(file))
}

fn encode_path(path: &str) -> String {
    path.split('/')
        .map(|part| String::from(encode_uri_component(part)))
        .collect::<Vec<_>>()
        .join("/")
}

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
    body: LocalBoxStream<'static, Result<Vec<u8>, JsValue>>,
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
            body: stream::iter(body).flat_map(chunks).boxed_local(),
            _open: open,
        }))
    }

    /// The next bytes, or `None` at the end of the file.
    pub async fn read(&mut self) -> Result<Option<Vec<u8>>, Setback> {
        let bytes = self.body.next().await.transpose();
        let mut bytes = bytes.map_err(|thrown| setback(&self.url, &thrown, Setback::Broken))?;
        if let Some(bytes) = &mut bytes {
            self.skip -= bytes.drain(..self.skip.min(bytes.len() as u64) as usize).len() as u64;
            self.offset += bytes.len() as u64;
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
