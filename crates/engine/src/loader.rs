//! From the packed stream to a model.

use std::sync::Arc;

use inbrowser_kernels::Pool;
use inbrowser_weights::Description;
use inbrowser_weights::record::{Reader, Record};

use crate::chat::{Chat, Template, Tokenizer};
use crate::cpu::{Tensors, Weights};
use crate::{Error, Model, Result};

/// What the caller may change about a model.
#[derive(Debug, Default)]
pub struct LoadOptions {
    /// Jinja to use in place of the model's own template.
    pub chat_template: Option<String>,
    /// Lowers the model's context window.
    pub context_window: Option<usize>,
}

/// Builds a [`Model`] from a packed stream as its bytes arrive.
#[derive(Default)]
pub struct Loader {
    options: LoadOptions,
    reader: Reader,
    description: Option<(Box<Description>, Template)>,
    tokenizer: Option<Tokenizer>,
    tensors: Tensors,
}

impl Loader {
    /// A loader with nothing in it.
    pub fn new(options: LoadOptions) -> Self {
        Self { options, ..Self::default() }
    }

    /// Takes the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.reader.push(bytes);
        while let Some(record) = self.reader.next_record()? {
            match (record, &self.description) {
                (Record::Description(description), None) => {
                    // Now, so that a bad template is known before the weights are fetched.
                    let template = Template::new(self.options.chat_template.take(), &description)?;
                    self.description = Some((description, template));
                }
                (Record::Tokenizer(json), Some(_)) => {
                    self.tokenizer = Some(Tokenizer::parse(json)?)
                }
                (Record::Rows(slot, encoding, rows), Some((description, _))) => {
                    self.tensors.push(&description.architecture, slot, encoding, rows)?;
                }
                _ => return Err(Error::bad_model("its packed records are out of order")),
            }
        }
        Ok(())
    }

    /// The model, if the stream was whole. Its kernels run on `pool`.
    pub fn finish(self, pool: Arc<Pool>) -> Result<Model> {
        let (Some((description, template)), Some(tokenizer)) = (self.description, self.tokenizer)
        else {
            return Err(Error::bad_model("its packed form is cut short"));
        };
        let architecture = &description.architecture;
        if tokenizer.vocab_size() > architecture.vocab_size {
            return Err(Error::bad_model("its tokenizer has more tokens than its config"));
        }
        let mut end_tokens = description.end_tokens.clone();
        end_tokens.extend(description.eos_token.as_deref().and_then(|token| tokenizer.id(token)));
        end_tokens.retain(|&token| (token as usize) < architecture.vocab_size);

        let window =
            architecture.context_window.min(self.options.context_window.unwrap_or(usize::MAX));
        Ok(Model {
            weights: Arc::new(Weights::new(architecture, self.tensors)?),
            chat: Arc::new(Chat {
                template,
                tokenizer,
                window,
                end_tokens,
                sampling: description.sampling,
            }),
            checksum: self.reader.checksum(),
            pool,
        })
    }
}
