use futures::stream::{self, Stream, StreamExt};
use gloo_net::http::Request;
use inbrowser_contract::holding;
use inbrowser_js::{AbortOnDrop, chunks, describe};
use web_sys::RequestRedirect;

use crate::fault::Fault;
use crate::http::Call;

pub async fn post(Call { url, headers, body }: &Call) -> Result<Response, Fault> {
    let connection = AbortOnDrop::default();
    let request = Request::post(url)
        .redirect(RequestRedirect::Manual)
        .abort_signal(Some(&connection.signal()));
    let request = headers.iter().fold(request, |to, (name, value)| to.header(name, value));
    // The cause is left out because it quotes the URL, which may hold a secret.
    let request = request.body(body).map_err(|_| Fault::bad_url(""))?;
    let response = request.send().await.map_err(|error| Fault::unreachable(&error.to_string()))?;
    Ok(Response { response, connection })
}

pub struct Response {
    response: gloo_net::http::Response,
    connection: AbortOnDrop,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        self.response.headers().get(name)
    }

    pub fn body(self) -> impl Stream<Item = Result<impl AsRef<[u8]>, Fault>> {
        let Self { response, connection } = self;
        let body = holding(connection, stream::iter(response.body()).flat_map(chunks));
        body.map(|chunk| chunk.map_err(|error| Fault::unreachable(&describe(&error))))
    }
}
