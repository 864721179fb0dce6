use futures::stream::{self, Stream};
use futures::{FutureExt, TryStreamExt};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{ReadableStream, ReadableStreamDefaultReader};

use crate::{get, spawn};

/// A browser hands over all that it has buffered, and wasm memory never shrinks.
const MAX_CHUNK_BYTES: u32 = 1 << 20;

/// The bytes of a body as they arrive. Dropping the stream stops the transfer.
pub fn chunks(body: ReadableStream) -> impl Stream<Item = Result<Vec<u8>, JsValue>> {
    js_chunks(body).map_ok(|chunk| chunk.to_vec())
}

/// [`chunks`] that stay in JavaScript's memory, for bytes that are only passed on.
pub fn js_chunks(body: ReadableStream) -> impl Stream<Item = Result<Uint8Array, JsValue>> {
    // Safari cannot iterate a `ReadableStream`, so this takes a reader.
    let reader = ReadableStreamDefaultReader::new(&body).map(Reader);
    stream::try_unfold(
        (reader, Uint8Array::new_with_length(0)),
        |(reader, mut unread)| async move {
            let reader = reader?;
            if unread.length() == 0 {
                let step = JsFuture::from(reader.0.read()).await?;
                if get(&step, "done").is_truthy() {
                    return Ok(None);
                }
                unread = get(&step, "value").unchecked_into();
            }
            let rest = unread.subarray(MAX_CHUNK_BYTES, unread.length());
            Ok(Some((unread.subarray(0, MAX_CHUNK_BYTES), (Ok(reader), rest))))
        },
    )
}

/// Cancels on drop. An abort signal is not enough: Node forgets it once the `Request` is collected.
struct Reader(ReadableStreamDefaultReader);

impl Drop for Reader {
    fn drop(&mut self) {
        spawn(JsFuture::from(self.0.cancel()).map(drop));
    }
}
