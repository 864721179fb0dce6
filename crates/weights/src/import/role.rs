use serde::{Deserialize, Serialize};

/// What a file is to the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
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
    pub fn is_streamed(self) -> bool {
        matches!(
            self,
            Self::SingleSafetensors | Self::SafetensorsShard | Self::Gguf | Self::PackedShard
        )
    }

    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::GenerationConfig
                | Self::TokenizerConfig
                | Self::ChatTemplate
                | Self::SingleSafetensors
        )
    }

    /// The files to try in place of a missing one.
    pub fn substitutes(self) -> Vec<(String, Self)> {
        match self {
            Self::SingleSafetensors => {
                vec![("model.safetensors.index.json".into(), Self::SafetensorsIndex)]
            }
            Self::TokenizerConfig => vec![("chat_template.jinja".into(), Self::ChatTemplate)],
            _ => Vec::new(),
        }
    }
}
