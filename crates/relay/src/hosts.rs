//! The guard against DNS rebinding: a page whose name was pointed at this server still sends that
//! name as `Host`.

use http::header::HOST;
use http::request::Parts;
use http::uri::Authority;
use inbrowser_contract::ErrorCode;

use crate::Options;
use crate::reply::Refusal;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// Whether the request is for one of loopback's names, or of the allowed hosts.
pub fn is_allowed(head: &Parts, options: &Options) -> bool {
    let authority = match head.headers.get(HOST) {
        Some(host) => Authority::try_from(host.as_bytes()).ok(),
        None => head.uri.authority().cloned(),
    };
    let Some(authority) = authority else { return false };
    let listed = options.allowed_hosts.iter().flatten().map(String::as_str);
    LOOPBACK.into_iter().chain(listed).any(|allowed| {
        [authority.as_str(), authority.host()].iter().any(|name| matches(allowed, name))
    })
}

/// Whether the caller was authorized as `owner`, or asked for an allowed host.
pub fn is_guarded(head: &Parts, options: &Options, owner: Option<&str>) -> bool {
    owner.is_some() || is_allowed(head, options)
}

/// `*.example.com` stands for every name under that domain.
fn matches(allowed: &str, name: &str) -> bool {
    let (allowed, name) = (allowed.to_ascii_lowercase(), name.to_ascii_lowercase());
    allowed.strip_prefix('*').map_or(name == allowed, |domain| name.ends_with(domain))
}

/// Whether `entry` is a name with or without a port, and not a URL that would never match.
pub fn is_valid(entry: &str) -> bool {
    let name = entry.strip_prefix("*.").unwrap_or(entry);
    !name.is_empty()
        && name.chars().all(|char| char.is_ascii_alphanumeric() || "-_.:[]".contains(char))
}

pub fn refusal() -> Refusal {
    let message = "The relay does not serve this Host. Add its name to `allowedHosts`, or to \
                   `allowed_hosts` in a config file.";
    Refusal::new(ErrorCode::Forbidden, message)
}
