//! A publisher's files in, the packed stream out.

mod checksum;
mod gguf;
mod gguf_tokenizer;
mod hub;
mod manifest;
mod role;
mod safetensors;
mod segment;
mod small_file;
mod text;
mod weights_file;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use inbrowser_contract::engine::between::{Footprint, Wanted};
use inbrowser_contract::engine::{Dtype, FileInfo, ModelPreset, ModelRef};
use serde::{Deserialize, Serialize};

use self::checksum::Checksum;
pub use self::manifest::{Manifest, Shard};
use self::role::Role;
use self::segment::Layout;
pub(crate) use self::text::parse_json;
use self::text::{Impostor, check_plain_name, without_bom};
use crate::error::ensure;
use crate::record::MAX_PAYLOAD_BYTES;
use crate::{Architecture, Description, Error, Result, Slot};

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
        Self::of(&preset.model, preset.dtype, preset.files.clone().unwrap_or_default())
    }

    /// Starts on `model`'s first file. A file that differs from its `known` namesake is refused.
    pub fn of(model: &ModelRef, dtype: Dtype, known: BTreeMap<String, FileInfo>) -> Self {
        let files = match &model.file {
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
            dtype,
            known,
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
            working_bytes: architecture.working_bytes(),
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
            if role.is_streamed() && this.impostor().is_none() {
                this.convert(role, false, stream)?;
            }
            Ok(())
        })
    }

    /// The wanted file has no more bytes.
    pub fn end_file(&mut self, stream: &mut Vec<u8>) -> Result<()> {
        self.with_file(|this, file, role| {
            let next = match this.impostor() {
                // Single-page hosts answer every unknown path with their index page.
                Some(Impostor::WebPage) if this.may_lack(file, role) => role.substitutes(),
                Some(Impostor::WebPage) if role == Role::SafetensorsIndex => {
                    return Err(Error::Missing);
                }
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
            true => this.move_on(role.substitutes()),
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

    fn impostor(&self) -> Option<Impostor> {
        Impostor::of(&self.pending).filter(|_| self.consumed == 0)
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

    fn describe(&mut self, description: Description) -> Result<&Description> {
        description.architecture.validate()?;
        description.architecture.check_fits(self.dtype)?;
        Ok(self.description.insert(description))
    }

    fn check_complete(&self) -> Result<()> {
        let mut slots = self.architecture().into_iter().flat_map(Architecture::tensors);
        match slots.find(|(slot, _)| !self.found.contains(slot)) {
            Some((slot, _)) => Err(Error::Invalid(format!("{slot} is missing"))),
            None => Ok(()),
        }
    }
}
