//! The files that are converted as they arrive: safetensors, GGUF, and shards already packed.

use inbrowser_contract::engine::between::Wanted;

use super::{Importer, Layout, Role, gguf, safetensors};
use crate::error::ensure;
use crate::{Result, record};

impl Importer {
    /// Converts as much of `pending` as can be.
    pub(super) fn convert(&mut self, role: Role, at_end: bool, stream: &mut Vec<u8>) -> Result<()> {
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
        let layout = match self.architecture() {
            Some(architecture) => {
                safetensors::read_header(&self.pending, architecture, self.dtype)?
            }
            // No config came first, so this is a GGUF file, which describes itself.
            None => self.read_gguf_header(at_end, stream)?,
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

    fn read_gguf_header(&mut self, at_end: bool, stream: &mut Vec<u8>) -> Result<Option<Layout>> {
        let Some(header) = gguf::read_header(&self.pending, at_end)? else { return Ok(None) };
        let dtype = self.dtype;
        let description = self.describe(header.description()?)?;
        record::write_description(stream, description);
        record::write_tokenizer(stream, &header.tokenizer()?);
        header.layout(&description.architecture, dtype).map(Some)
    }

    /// Converts the rest, and checks the file's length and hash.
    pub(super) fn end_weights(
        &mut self,
        file: &str,
        role: Role,
        stream: &mut Vec<u8>,
    ) -> Result<()> {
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
}
