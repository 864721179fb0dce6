use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use futures::stream::{self, Stream};
use reqwest::{Client, redirect};

use crate::fault::Fault;
use crate::http::Call;

/// Gives rustls its cryptography, unless the program has already chosen its own.
pub fn install_tls() {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// One connection pool for the process.
static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    install_tls();
    Client::builder()
        .user_agent(concat!("inbrowser/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30))
        .build()
});

pub async fn post(Call { url, headers, body }: &Call) -> Result<Response, Fault> {
    let request = CLIENT.as_ref().map_err(fault)?.post(url).body(body.clone());
    let request = headers.iter().fold(request, |to, (name, value)| to.header(*name, value));
    request.send().await.map(Response).map_err(|error| fault(&error))
}

pub struct Response(reqwest::Response);

impl Response {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        Some(self.0.headers().get(name)?.to_str().ok()?.into())
    }

    pub fn body(self) -> impl Stream<Item = Result<impl AsRef<[u8]>, Fault>> {
        stream::try_unfold(self.0, |mut response| async {
            let chunk = response.chunk().await.map_err(|error| fault(&error))?;
            Ok(chunk.map(|chunk| (chunk, response)))
        })
    }
}

/// Names only the root cause: the outer errors quote the URL, which may hold a secret.
fn fault(error: &reqwest::Error) -> Fault {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if error.is_builder() { Fault::bad_url(&cause) } else { Fault::unreachable(&cause) }
}
