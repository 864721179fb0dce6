//! The files that are read whole: configs, the tokenizer, indexes.

use inbrowser_contract::engine::FileInfo;

use super::{Importer, Manifest, Role, Shard, checksum, hub, parse_json, safetensors, without_bom};
use crate::{Description, Error, Result, record};

impl Importer {
    /// Reads a whole small file. Returns the files that it points to.
    pub(super) fn read_text(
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
            (Role::Config, _) => drop(self.describe(hub::read_config(text)?)?),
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
                    return Ok(role.substitutes());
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
            _ => return Err(Error::Invalid("it came before config.json".into())),
        }
        Ok(Vec::new())
    }
}
