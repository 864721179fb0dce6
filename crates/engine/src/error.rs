use inbrowser_contract::{ErrorCode, Failure};
use inbrowser_kernels::OutOfMemory;

/// Why a load or a turn failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The packed model, or its tokenizer or template, is not sound.
    #[error(transparent)]
    Model(#[from] inbrowser_weights::Error),
    /// The chat template refused these messages.
    #[error("The model's chat template refused the messages: {0}. Change them to suit it.")]
    Template(String),
    /// The caller's own template does not compile, or is needed and missing.
    #[error("Fix `chatTemplate`: {0}.")]
    Replacement(String),
    /// The prompt is the same with and without the tools.
    #[error("The model's chat template has no place for tools. Give it a `chatTemplate` that has.")]
    ToolsIgnored,
    /// The prompt leaves no room for an answer.
    #[error(
        "The prompt has {}{tokens} tokens, and with the answer it must fit in {window}. \
         Shorten it. `overflow: \"trim\"` drops old turns, but never the system prompt or the last \
         turn.",
        if *.exact { "" } else { "at least " }
    )]
    Overflow {
        /// The prompt's length.
        tokens: usize,
        /// Whether it was counted, or was too long to be worth counting.
        exact: bool,
        /// The context window.
        window: usize,
    },
    /// The weights or the chat do not fit.
    #[error(
        "Memory ran out: {0}. Choose a smaller model, `dtype: \"q4\"` or a lower `contextWindow`."
    )]
    OutOfMemory(#[from] OutOfMemory),
    /// A [`Constraint`](crate::Constraint) gave up.
    #[error("The answer could not be held to its schema: {0}. Simplify the schema.")]
    Constraint(String),
    /// The code behind a [`Constraint`](crate::Constraint) trapped.
    #[error("The grammar crashed. Send this again: the next call starts it afresh.")]
    ConstraintCrashed,
    /// A tensor operation failed, as when damaged weights make the logits NaN.
    #[error("The model gave no usable result: {0}. Check the model's files.")]
    Tensor(#[from] candle_core::Error),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn bad_model(cause: impl Into<String>) -> Self {
        Self::Model(inbrowser_weights::Error::Invalid(cause.into()))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Model(error) => return error.into(),
            Error::Template(_) | Error::Replacement(_) | Error::Constraint(_) => {
                ErrorCode::BadRequest
            }
            Error::ConstraintCrashed => ErrorCode::Crashed,
            Error::ToolsIgnored => ErrorCode::Unsupported,
            Error::Overflow { .. } => ErrorCode::ContextOverflow,
            Error::OutOfMemory(_) => ErrorCode::OutOfMemory,
            Error::Tensor(_) => ErrorCode::BadModel,
        };
        Self::new(code, error.to_string())
    }
}
