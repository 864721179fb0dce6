//! A Web `Request` on its way into the core, and the core's answer on its way out.

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use inbrowser_js::{EventPull, chunks, to_js};
use inbrowser_relay::Body;
use inbrowser_relay::store::PAGE_BYTES;
use js_sys::{Array, Promise, Uint8Array};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;
use web_sys::Request;

/// A request, and the `context` that its server passed with it.
#[derive(Clone)]
pub struct Incoming {
    pub request: Request,
    pub context: JsValue,
}

pub fn head(incoming: &Incoming) -> Parts {
    let request = &incoming.request;
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.method = request.method().parse().unwrap_or_default();
    head.uri = request.url().parse().unwrap_or_default();
    for entry in request.headers().entries().into_iter().flatten() {
        let entry: Array = entry.unchecked_into();
        let text = |index| entry.get(index).as_string().unwrap_or_default();
        if let (Ok(name), Ok(value)) =
            (HeaderName::try_from(text(0)), HeaderValue::try_from(text(1)))
        {
            // Past the map's limit of 32,768 names, the rest are left out.
            let _ = head.headers.try_append(name, value);
        }
    }
    head.extensions.insert(SendWrapper::new(incoming.clone()));
    head
}

/// What [`head`] was made from.
pub fn original(head: &Parts) -> &Incoming {
    head.extensions.get::<SendWrapper<Incoming>>().expect("every head comes from `head`")
}

pub fn body(request: &Request) -> impl Stream<Item = Result<Bytes, JsValue>> + use<> {
    stream::iter(request.body()).flat_map(chunks).map_ok(Bytes::from)
}

#[wasm_bindgen(typescript_custom_section)]
const ANSWER: &str = "
/** The makings of a `Response`. `finished` comes with a job that was started. */
export interface Answer {
  status: number;
  headers: [string, string][];
  body: string | EventPull | null;
  finished?: Promise<unknown>;
}";

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Answer")]
    pub type Answer;
    #[wasm_bindgen(method, setter)]
    fn set_status(this: &Answer, status: u16);
    #[wasm_bindgen(method, setter)]
    fn set_headers(this: &Answer, headers: JsValue);
    #[wasm_bindgen(method, setter)]
    fn set_body(this: &Answer, body: JsValue);
    #[wasm_bindgen(method, setter)]
    fn set_finished(this: &Answer, finished: Option<Promise>);
}

impl Answer {
    pub(crate) fn new(response: http::Response<Body>, finished: Option<Promise>) -> Self {
        let (head, body) = response.into_parts();
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().ok()));
        let answer: Self = js_sys::Object::new().unchecked_into();
        answer.set_status(head.status.as_u16());
        answer.set_headers(to_js(&headers.collect::<Vec<_>>()));
        answer.set_body(match body {
            Body::Empty => JsValue::NULL,
            Body::Json(json) => json.into(),
            Body::Events(frames) => EventPull::new(frames.flat_map(pieces)).into(),
        });
        answer.set_finished(finished);
        answer
    }
}

/// A reader has a deadline for each piece that it takes, so none may be large.
fn pieces(text: String) -> impl Stream<Item = JsValue> {
    let starts = (0..text.len()).step_by(PAGE_BYTES);
    let piece = move |at: usize| {
        Uint8Array::from(&text.as_bytes()[at..text.len().min(at + PAGE_BYTES)]).into()
    };
    stream::iter(starts.map(piece))
}
