//! How the next token is drawn: the fields that a `ModelRequest` and an engine's options share.

use serde::{Deserialize, Serialize};

use crate::{Failure, require};

/// Declares a struct that has the fields of [`Sampling`] after its own.
///
/// `#[serde(flatten)]` would hold a copy of each request while it reads it, and its errors would
/// name no field.
macro_rules! with_sampling {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$attribute])*
        pub struct $name {
            $($own)*
            /// 0 is greedy. Default: the model's own, which for SmolLM2 is greedy.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub temperature: Option<f64>,
            /// Sample among the likeliest tokens that together have this probability.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub top_p: Option<f64>,
            /// Sample among this many of the likeliest tokens.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub top_k: Option<u32>,
            /// Makes sampling repeatable.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub seed: Option<i64>,
            /// Above 1, tokens of the prompt and of the answer so far become less likely.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub repetition_penalty: Option<f64>,
        }

        impl $name {
            /// Its sampling fields alone.
            pub fn sampling(&self) -> $crate::Sampling {
                let Self { temperature, top_p, top_k, seed, repetition_penalty, .. } = *self;
                $crate::Sampling { temperature, top_p, top_k, seed, repetition_penalty }
            }

            /// Replaces its sampling fields.
            pub fn set_sampling(&mut self, sampling: $crate::Sampling) {
                $crate::Sampling {
                    temperature: self.temperature,
                    top_p: self.top_p,
                    top_k: self.top_k,
                    seed: self.seed,
                    repetition_penalty: self.repetition_penalty,
                } = sampling;
            }
        }
    };
}
pub(crate) use with_sampling;

with_sampling! {
    /// How the next token is drawn. What is left out is up to the model.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    pub struct Sampling {}
}

impl Sampling {
    /// Refuses values that have the right type and no meaning.
    pub fn validate(&self) -> Result<(), Failure> {
        let within = |least, most, value: Option<f64>| {
            value.is_none_or(|value| (least..=most).contains(&value))
        };
        require(&[
            (within(0.0, 100.0, self.temperature), "temperature", "be from 0 to 100"),
            (within(0.0, 1.0, self.top_p), "topP", "be from 0 to 1"),
            (
                within(0.01, 100.0, self.repetition_penalty),
                "repetitionPenalty",
                "be from 0.01 to 100",
            ),
        ])
    }
}
