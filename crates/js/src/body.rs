use futures::FutureExt;
use futures::stream::{self, Stream};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{ReadableStream, ReadableStreamDefaultReader};

use crate::get;

/// The bytes of a body as they arrive. Dropping the stream stops the transfer.
pub fn chunks(body: ReadableStream) -> impl Stream<Item = Result<Vec<u8>, JsValue>> {
    // Safari cannot iterate a `ReadableStream`, so this takes a reader.
    stream::try_unfold(ReadableStreamDefaultReader::new(&body).map(Reader), |reader| async {
        let reader = reader?;
        let step = JsFuture::from(reader.0.read()).await?;
        let bytes = || Uint8Array::unchecked_from_js(get(&step, "value")).to_vec();
        Ok(get(&step, "done").is_falsy().then(|| (bytes(), Ok(reader))))
    })
}

/// Cancels on drop. An abort signal is not enough: Node forgets it once the `Request` is collected.
struct Reader(ReadableStreamDefaultReader);

impl Drop for Reader {
    fn drop(&mut self) {
        spawn_local(JsFuture::from(self.0.cancel()).map(drop));
    }
}
