use crate::Result;

/// A grammar that an answer must follow.
pub trait Constraint {
    /// The tokens that may come next: bit `i % 32` of word `i / 32` stands for token `i`.
    fn allowed(&mut self) -> Result<Vec<u32>>;

    /// The bytes that must come next, if any.
    fn forced(&mut self) -> Result<Vec<u8>>;

    /// Moves past an allowed token.
    fn accept(&mut self, token: u32) -> Result<()>;
}
