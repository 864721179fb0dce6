//! A publisher's files in, the packed stream out.

mod checksum;
mod gguf;
mod gguf_tokenizer;
mod hub;
mod manifest;
mod safetensors;
mod segment;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use inbrowser_contract::engine::between::{Footprint, Wanted};
use inbrowser_contract::engine::{Dtype, FileInfo, ModelPreset};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::checksum::Checksum;
pub use self::manifest::{Manifest, Shard};
use self::segment::Layout;
use crate::error::ensure;
use crate::record::{self, MAX_PAYLOAD_BYTES};
use crate::{Architecture, Description, Error, Result, Slot};

/// What a file is to the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Role {
    Config,
    GenerationConfig,
    TokenizerConfig,
    ChatTemplate,
    Tokenizer,
    /// `model.safetensors`, whose absence means that there is an index.
    SingleSafetensors,
    SafetensorsIndex,
    SafetensorsShard,
    Gguf,
    Manifest,
    PackedShard,
}

impl Role {
    fn is_streamed(self) -> bool {
        matches!(
            self,
            Self::SingleSafetensors | Self::SafetensorsShard | Self::Gguf | Self::PackedShard
        )
    }

    fn is_optional(self) -> bool {
        matches!(
            self,
            Self::GenerationConfig
                | Self::TokenizerConfig
                | Self::ChatTemplate
                | Self::SingleSafetensors
        )
    }
}

/// Turns a model's files into the packed stream as their bytes arrive, holding a few MB at a time.
///
/// Ask what is [`wanted`](Self::wanted), [`push`](Self::push) those bytes, and say when the file
/// [ends](Self::end_file) or is [missing](Self::skip_file). Serialised, it is a checkpoint: it goes
/// on exactly where its output so far stopped.
#[derive(Serialize, Deserialize)]
pub struct Importer {
    dtype: Dtype,
    known: BTreeMap<String, FileInfo>,
    /// The files still to read, the current one first.
    files: VecDeque<(String, Role)>,
    description: Option<Description>,
    found: BTreeSet<Slot>,
    /// How many bytes of the current file have been hashed and converted.
    consumed: u64,
    checksum: Checksum,
    layout: Option<Layout>,
    /// The bytes after those, too few to convert yet.
    #[serde(skip)]
    pending: Vec<u8>,
}

impl Importer {
    /// Starts on `preset`'s first file.
    pub fn new(preset: &ModelPreset) -> Self {
        let files = match &preset.model.file {
            Some(file) if file.ends_with(".json") => vec![(file.as_str(), Role::Manifest)],
            Some(file) => vec![(file.as_str(), Role::Gguf)],
            None => vec![
                ("config.json", Role::Config),
                ("generation_config.json", Role::GenerationConfig),
                ("tokenizer_config.json", Role::TokenizerConfig),
                ("tokenizer.json", Role::Tokenizer),
                ("model.safetensors", Role::SingleSafetensors),
            ],
        };
        Self {
            dtype: preset.dtype,
            known: preset.files.clone().unwrap_or_default(),
            files: files.into_iter().map(|(file, role)| (file.to_owned(), role)).collect(),
            description: None,
            found: BTreeSet::new(),
            consumed: 0,
            checksum: Checksum::default(),
            layout: None,
            pending: Vec::new(),
        }
    }

    /// The bytes to push next, or `None` once the stream is complete.
    pub fn wanted(&self) -> Option<Wanted> {
        self.remaining().next()
    }

    /// That, and the other files that are known to be needed.
    pub fn remaining(&self) -> impl Iterator<Item = Wanted> {
        let current = (
            self.consumed + self.pending.len() as u64,
            self.layout.as_ref().map(|layout| layout.end),
        );
        let progress = [current].into_iter().chain(std::iter::repeat((0, None)));
        self.files.iter().zip(progress).map(|((file, _), (offset, size))| Wanted {
            file: file.clone(),
            offset,
            size: self.known.get(file).map(|info| info.size).or(size),
        })
    }

    fn architecture(&self) -> Option<&Architecture> {
        self.description.as_ref().map(|description| &description.architecture)
    }

    /// The memory that the model needs, once the file that tells its shape has been read.
    pub fn footprint(&self) -> Option<Footprint> {
        self.architecture().map(|architecture| Footprint {
            parameters: architecture
                .tensors()
                .map(|(_, [rows, columns])| rows as u64 * columns as u64)
                .sum(),
            weight_bytes: architecture.weight_bytes(self.dtype),
            kv_bytes_per_token: architecture.kv_bytes_per_token(),
            context_window: architecture.context_window as u32,
        })
    }

    /// The manifest of the finished stream, cut into `shards`.
    pub fn manifest(&self, shards: Vec<Shard>) -> Option<Manifest> {
        Some(Manifest::new(self.dtype, self.architecture()?.clone(), shards))
    }

    /// Takes the next bytes of the wanted file, and appends what they pack into to `stream`.
    pub fn push(&mut self, bytes: &[u8], stream: &mut Vec<u8>) -> Result<()> {
        self.with_file(|this, _, role| {
            this.pending.extend_from_slice(bytes);
            ensure!(
                this.pending.len() <= MAX_PAYLOAD_BYTES + bytes.len(),
                "it, or its header, is over 64 MB"
            );
            if role.is_streamed() && this.not_a_model_file().is_none() {
                this.convert(role, false, stream)?;
            }
            Ok(())
        })
    }

    /// The wanted file has no more bytes.
    pub fn end_file(&mut self, stream: &mut Vec<u8>) -> Result<()> {
        self.with_file(|this, file, role| {
            let next = match this.not_a_model_file() {
                // Single-page hosts answer every unknown path with their index page.
                Some(WEB_PAGE) if this.may_lack(file, role) => this.without(role),
                Some(WEB_PAGE) if role == Role::SafetensorsIndex => return Err(Error::Missing),
                Some(what) => {
                    return Err(Error::Invalid(format!("the server sent {what} in its place")));
                }
                None if role.is_streamed() => {
                    this.end_weights(file, role, stream).map(|()| Vec::new())?
                }
                None => this.read_text(file, role, stream)?,
            };
            this.move_on(next)
        })
    }

    /// The wanted file does not exist.
    pub fn skip_file(&mut self) -> Result<()> {
        self.with_file(|this, file, role| match this.may_lack(file, role) {
            true => this.move_on(this.without(role)),
            false => Err(Error::Missing),
        })
    }

    fn with_file(&mut self, step: impl FnOnce(&mut Self, &str, Role) -> Result<()>) -> Result<()> {
        let Some((file, role)) = self.files.front().cloned() else { return Ok(()) };
        step(self, &file, role).map_err(|source| {
            // The index is only asked for because the usual file was not there.
            let file = match (&source, role) {
                (Error::Missing, Role::SafetensorsIndex) => "model.safetensors".into(),
                _ => file,
            };
            Error::InFile { file, source: Box::new(source) }
        })
    }

    fn may_lack(&self, file: &str, role: Role) -> bool {
        role.is_optional() && self.consumed == 0 && !self.known.contains_key(file)
    }

    /// The files to try in place of a missing one.
    fn without(&self, role: Role) -> Vec<(String, Role)> {
        match role {
            Role::SingleSafetensors => {
                vec![("model.safetensors.index.json".into(), Role::SafetensorsIndex)]
            }
            Role::TokenizerConfig => vec![("chat_template.jinja".into(), Role::ChatTemplate)],
            _ => Vec::new(),
        }
    }

    fn move_on(&mut self, next: Vec<(String, Role)>) -> Result<()> {
        let finished = self.files.pop_front();
        next.into_iter().rev().for_each(|file| self.files.push_front(file));
        (self.consumed, self.checksum, self.layout, self.pending) = Default::default();
        match finished {
            Some((_, Role::SafetensorsShard)) if self.files.is_empty() => self.check_complete(),
            _ => Ok(()),
        }
    }

    /// What a server sent in place of the file, if that is one of the usual two.
    fn not_a_model_file(&self) -> Option<&'static str> {
        let start = without_bom(&self.pending).trim_ascii_start();
        let starts = |prefix: &[u8]| {
            start.get(..prefix.len()).is_some_and(|s| s.eq_ignore_ascii_case(prefix))
        };
        match self.consumed {
            0 if starts(b"<!doctype") || starts(b"<html") => Some(WEB_PAGE),
            0 if starts(b"version https://git-lfs") => Some("a Git LFS pointer"),
            _ => None,
        }
    }

    /// Reads a whole small file. Returns the files that it points to.
    fn read_text(
        &mut self,
        file: &str,
        role: Role,
        stream: &mut Vec<u8>,
    ) -> Result<Vec<(String, Role)>> {
        let bytes = std::mem::take(&mut self.pending);
        if let Some(expected) = self.known.get(file).and_then(|info| info.sha256.as_deref()) {
            checksum::verify_text(&bytes, expected)?;
        }
        let text = without_bom(&bytes);
        match (role, &mut self.description) {
            (Role::Manifest, _) => {
                let manifest = Manifest::parse(text)?;
                let folder = file.rfind('/').map_or("", |slash| &file[..=slash]);
                let shards = manifest.shards.into_iter().map(|Shard { file, size, sha256 }| {
                    let file = format!("{folder}{file}");
                    self.known.insert(file.clone(), FileInfo { size, sha256: Some(sha256) });
                    (file, Role::PackedShard)
                });
                let shards = shards.collect();
                self.dtype = manifest.dtype;
                self.describe(Description::bare(manifest.architecture))?;
                return Ok(shards);
            }
            (Role::SafetensorsIndex, _) => {
                let shards = safetensors::shards(text)?.into_iter();
                return Ok(shards.map(|file| (file, Role::SafetensorsShard)).collect());
            }
            (Role::GenerationConfig, Some(description)) => {
                hub::read_generation_config(text, description)?
            }
            (Role::TokenizerConfig, Some(description)) => {
                hub::read_tokenizer_config(text, description)?;
                if description.chat_template.is_none() {
                    return Ok(self.without(role));
                }
            }
            (Role::ChatTemplate, Some(description)) => {
                description.chat_template = Some(String::from_utf8_lossy(text).into_owned());
            }
            (Role::Tokenizer, Some(description)) => {
                parse_json::<serde::de::IgnoredAny>(text)?;
                record::write_description(stream, description);
                record::write_tokenizer(stream, text);
            }
            _ => drop(self.describe(hub::read_config(text)?)?),
        }
        Ok(Vec::new())
    }

    fn describe(&mut self, description: Description) -> Result<&Description> {
        description.architecture.validate()?;
        description.architecture.check_fits(self.dtype)?;
        Ok(self.description.insert(description))
    }

    /// Converts as much of `pending` as can be.
    fn convert(&mut self, role: Role, at_end: bool, stream: &mut Vec<u8>) -> Result<()> {
        if self.layout.is_none() && role != Role::PackedShard {
            self.layout = self.read_header(role, at_end, stream)?;
        }
        let used = match &mut self.layout {
            Some(layout) => layout.convert(self.consumed, &self.pending, stream)?,
            // The first bytes wait until it is clear that they are no web page.
            None if role == Role::PackedShard && (at_end || self.pending.len() >= 64) => {
                stream.extend_from_slice(&self.pending);
                self.pending.len()
            }
            None => 0,
        };
        self.checksum.update(&self.pending[..used]);
        self.pending.drain(..used);
        self.consumed += used as u64;
        let size = self.wanted().and_then(|wanted| wanted.size).filter(|_| role != Role::Gguf);
        ensure!(size.is_none_or(|size| self.consumed <= size), "it is longer than it should be");
        Ok(())
    }

    fn read_header(
        &mut self,
        role: Role,
        at_end: bool,
        stream: &mut Vec<u8>,
    ) -> Result<Option<Layout>> {
        let layout = match (role, self.architecture()) {
            (Role::Gguf, _) | (_, None) => match gguf::read_header(&self.pending, at_end)? {
                Some(header) => {
                    let dtype = self.dtype;
                    let description = self.describe(header.description()?)?;
                    let (tokenizer, layout) =
                        (header.tokenizer()?, header.layout(&description.architecture, dtype)?);
                    record::write_description(stream, description);
                    record::write_tokenizer(stream, &tokenizer);
                    Some(layout)
                }
                None => None,
            },
            (_, Some(architecture)) => {
                safetensors::read_header(&self.pending, architecture, self.dtype)?
            }
        };
        let Some(layout) = layout else { return Ok(None) };
        for slot in layout.slots() {
            ensure!(self.found.insert(slot), "{slot} is there twice");
        }
        if role != Role::SafetensorsShard {
            self.check_complete()?;
        }
        Ok(Some(layout))
    }

    fn end_weights(&mut self, file: &str, role: Role, stream: &mut Vec<u8>) -> Result<()> {
        self.convert(role, true, stream)?;
        let Some(Wanted { offset: length, size, .. }) = self.wanted() else { return Ok(()) };
        ensure!(
            self.layout.is_some() || role == Role::PackedShard,
            "it ends inside its header, after {length} bytes"
        );
        let size = size.unwrap_or(0).max(self.layout.as_ref().map_or(0, |layout| layout.end));
        ensure!(length >= size, "it is cut short: {length} bytes of {size}");
        match self.known.get(file).and_then(|info| info.sha256.as_deref()) {
            Some(expected) => self.checksum.verify(expected),
            None => Ok(()),
        }
    }

    fn check_complete(&self) -> Result<()> {
        let mut slots = self.architecture().into_iter().flat_map(Architecture::tensors);
        match slots.find(|(slot, _)| !self.found.contains(slot)) {
            Some((slot, _)) => Err(Error::Invalid(format!("{slot} is missing"))),
            None => Ok(()),
        }
    }
}

const WEB_PAGE: &str = "an HTML page";

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Parses JSON; the error names the field and the line.
pub(crate) fn parse_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    let mut json = serde_json::Deserializer::from_slice(text);
    serde_path_to_error::deserialize(&mut json)
        .map_err(|error| Error::Invalid(format!("its JSON is wrong: {error}")))
}

/// Refuses a name, read from a file, that would lead out of the model's folder.
fn check_plain_name(name: &str) -> Result<()> {
    ensure!(
        !name.contains(['/', '\\']) && !name.starts_with('.') && !name.is_empty(),
        "it names the file `{name}`, outside its folder"
    );
    Ok(())
}
