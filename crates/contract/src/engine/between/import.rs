//! What may be asked of the importer, weights-wasm.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::{Dtype, FileInfo, ModelRef};

/// A call to the importer. The first is `Begin` or `Resume`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ImportCall<'a> {
    /// Starts on a model's first file.
    Begin {
        /// Which model.
        model: Cow<'a, ModelRef>,
        /// How to pack it.
        dtype: Dtype,
        /// The files that are known in advance, by name.
        files: Option<Cow<'a, BTreeMap<String, FileInfo>>>,
    },
    /// Goes on from a reply to `Checkpoint`.
    Resume(Cow<'a, str>),
    /// Replies with the list of [`Wanted`](super::Wanted) files, the next one first.
    Remaining,
    /// The next bytes of the wanted file are attached. Replies with the bytes that it packed.
    Push,
    /// The wanted file has no more bytes. Replies with the bytes that it packed.
    EndFile,
    /// The wanted file does not exist.
    SkipFile,
    /// Replies with the text that `Resume` needs in order to go on after the packed bytes so far.
    Checkpoint,
    /// Replies with the [`Footprint`](super::Footprint), or null before it is known.
    Footprint,
    /// The next shard of the packed stream is attached. Replies with its file name, as text.
    AddShard,
    /// Replies with the text of those shards' manifest.
    Manifest,
}
