//! The two operations that differ between instruction sets: the byte dot product and the
//! multiply-add. Both files give the same integers; their floats differ in the last bit.
//!
//! `dot` takes four rows side by side, four 7-bit codes each, and adds to each row's lane its
//! product with four signed activations. No lane is ever added to another.

#[cfg(not(target_feature = "relaxed-simd"))]
mod plain;
#[cfg(not(target_feature = "relaxed-simd"))]
pub use plain::*;

#[cfg(target_feature = "relaxed-simd")]
mod relaxed;
#[cfg(target_feature = "relaxed-simd")]
pub use relaxed::*;
