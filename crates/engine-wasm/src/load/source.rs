//! One file of a model over HTTP, from some offset on.

use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt};
use inbrowser_contract::{ErrorCode, Failure, before};
use inbrowser_js::{AbortOnDrop, chunks, describe, sleep};
use js_sys::encode_uri_component;
use wasm_bindgen::prelude::*;
use web_sys::Response;

use super::Context;
use crate::options::Options;

const HUB: &str = "https://huggingface.co";

/// A connection that is silent for this long is dead.
const SILENCE_MS: u32 = 60_000;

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

fn encode_path(path: &str) -> String {
    path.split('/')
        .map(|part| String::from(encode_uri_component(part)))
        .collect::<Vec<_>>()
        .join("/")
}

/// A response whose body is being read.
pub struct Source {
    url: String,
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
    /// Asks for `file` from `offset` on. `None` means that there is no such file.
    pub async fn open(
        Context { options, runtime, .. }: Context<'_>,
        file: &str,
        offset: u64,
    ) -> Result<Option<Self>, Failure> {
        let (url, open) =
            (format!("{}/{}", folder_url(options), encode_path(file)), AbortOnDrop::default());
        let response: Response =
            unless_silent(&url, runtime.fetch_from(&url, offset as f64, &open.signal()))
                .await?
                .unchecked_into();
        let header = |name: &str| response.headers().get(name).ok().flatten();
        let (skip, body) = match response.status() {
            // A network's sign-in page must not cost the part that is already here.
            200 if offset > 0
                && header("content-type").is_some_and(|kind| kind.starts_with("text/html")) =>
            {
                return Err(failed(&url, "the server sent an HTML page in its place"));
            }
            200 => (offset, response.body()),
            206 => (0, response.body()),
            // All of the file was already here.
            416 if offset > 0 => (0, None),
            // Object stores answer 403 for a file that they do not have.
            403 | 404 => return Ok(None),
            status => return Err(failed(&url, &format!("the server answered {status}"))),
        };
        let length = header("content-length")
            .filter(|_| header("content-encoding").is_none() && body.is_some());
        Ok(Some(Self {
            version: header("etag")
                .map(|tag| tag.trim_start_matches("W/").to_owned())
                .or_else(|| header("last-modified")),
            size: length.and_then(|length| Some(length.parse::<u64>().ok()? + offset - skip)),
            skip,
            body: stream::iter(body).flat_map(chunks).boxed_local(),
            url,
            _open: open,
        }))
    }

    /// The next bytes, or `None` at the end of the file.
    pub async fn read(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let mut bytes = unless_silent(&self.url, self.body.next().map(Option::transpose)).await?;
        if let Some(bytes) = &mut bytes {
            self.skip -= bytes.drain(..self.skip.min(bytes.len() as u64) as usize).len() as u64;
        }
        Ok(bytes)
    }
}

async fn unless_silent<T>(
    url: &str,
    step: impl Future<Output = Result<T, JsValue>>,
) -> Result<T, Failure> {
    let result = before(sleep(SILENCE_MS), step).await;
    let result = result.ok_or_else(|| failed(url, "the server was silent for a minute"))?;
    result.map_err(|thrown| failed(url, &describe(&thrown)))
}

fn failed(url: &str, cause: &str) -> Failure {
    let message = format!(
        "Could not download {url}: {cause}. Check the connection and the server's CORS headers, \
         then try again."
    );
    Failure::new(ErrorCode::DownloadFailed, message)
}
