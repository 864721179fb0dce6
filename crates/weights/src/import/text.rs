//! The text in and around a model's files.

use std::fmt;

use serde::de::DeserializeOwned;

use crate::error::ensure;
use crate::{Error, Result};

/// What servers send, with status 200, in place of a file.
pub enum Impostor {
    WebPage,
    LfsPointer,
}

impl Impostor {
    /// What the file that starts with `bytes` is, if it is one of these.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let start = without_bom(bytes).trim_ascii_start();
        let starts = |prefix: &[u8]| {
            start.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(prefix))
        };
        if starts(b"<!doctype") || starts(b"<html") {
            return Some(Self::WebPage);
        }
        starts(b"version https://git-lfs").then_some(Self::LfsPointer)
    }
}

impl fmt::Display for Impostor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::WebPage => "an HTML page",
            Self::LfsPointer => "a Git LFS pointer",
        })
    }
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Parses JSON; the error names the field and the line.
pub fn parse_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    let mut json = serde_json::Deserializer::from_slice(text);
    serde_path_to_error::deserialize(&mut json)
        .map_err(|error| Error::Invalid(format!("its JSON is wrong: {error}")))
}

/// Refuses a name, read from a file, that would lead out of the model's folder.
pub fn check_plain_name(name: &str) -> Result<()> {
    ensure!(
        !name.contains(['/', '\\']) && !name.starts_with('.') && !name.is_empty(),
        "it names the file `{name}`, outside its folder"
    );
    Ok(())
}
