use inbrowser_contract::{ErrorCode, Failure};

/// Why a model cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes are damaged, or are not what their name says.
    #[error("{0}")]
    Invalid(String),
    /// The model is sound, and needs something that the engine lacks.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The model does not fit in a 32-bit address space.
    #[error("its weights need {0} MB, and WebAssembly can address 4,294 MB in all")]
    TooLarge(u64),
    /// A file that the model needs is not there.
    #[error("it was not found")]
    Missing,
    /// Any of the others, with the file that it is about.
    #[error("{file}: {source}")]
    InFile {
        /// The file's name.
        file: String,
        /// What is wrong with it.
        source: Box<Error>,
    },
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn code_and_remedy(&self) -> (ErrorCode, &'static str) {
        match self {
            Self::Invalid(_) => {
                (ErrorCode::BadModel, "Check the file on the server, then load again")
            }
            Self::Unsupported(_) => {
                (ErrorCode::Unsupported, "Choose a Llama, Qwen2 or Qwen3 model without it")
            }
            Self::TooLarge(_) => {
                (ErrorCode::OutOfMemory, "Choose `dtype: \"q4\"` or a smaller model")
            }
            Self::Missing => (ErrorCode::DownloadFailed, "Check `model` and `weightsBaseUrl`"),
            Self::InFile { source, .. } => source.code_and_remedy(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (code, remedy) = error.code_and_remedy();
        Self::new(code, format!("The model cannot be loaded: {error}. {remedy}."))
    }
}

/// Returns [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    }};
}
pub(crate) use ensure;
