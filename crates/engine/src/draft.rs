//! Guesses the next tokens by looking the last ones up in the context.
//!
//! A guess is only ever checked against the model, so it changes the speed and never the answer.

use inbrowser_kernels::GROUP;

/// With the token before them, a draft's tokens share one read of the weights.
const DRAFT_TOKENS: usize = GROUP - 1;

/// How many of the last tokens must match for a draft to be worth checking, at best and at worst.
const SHORTEST_MATCH: usize = 2;
const LONGEST_MATCH: usize = 12;

pub struct Drafter {
    needed: usize,
}

impl Default for Drafter {
    fn default() -> Self {
        Self { needed: SHORTEST_MATCH + 1 }
    }
}

impl Drafter {
    /// Up to `most` tokens: those after the longest earlier copy of the context's end.
    pub fn draft<'a>(&self, context: &'a [u32], most: usize) -> &'a [u32] {
        let matched = |end: usize| {
            let pairs = context[..end].iter().rev().zip(context.iter().rev());
            pairs.take(4 * LONGEST_MATCH).take_while(|(earlier, last)| earlier == last).count()
        };
        match (1..context.len()).map(|end| (matched(end), end)).max() {
            Some((length, end)) if length >= self.needed => {
                &context[end..context.len().min(end + most.min(DRAFT_TOKENS))]
            }
            _ => &[],
        }
    }

    /// A miss asks for a longer match next time, and a full hit for a shorter one.
    pub fn learn(&mut self, drafted: usize, accepted: usize) {
        if drafted > 0 && accepted == 0 {
            self.needed = (self.needed + 2).min(LONGEST_MATCH);
        } else if drafted > 0 && accepted == drafted {
            self.needed = (self.needed - 1).max(SHORTEST_MATCH);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_wins_over_the_latest() {
        let context = [1, 2, 3, 4, 50, 51, 52, 53, 9, 2, 3, 4, 60, 1, 2, 3, 4];
        assert_eq!(Drafter::default().draft(&context, 8), [50, 51, 52]);
        assert_eq!(Drafter::default().draft(&context, 1), [50]);
    }

    #[test]
    fn it_backs_off_after_a_miss_and_returns_after_hits() {
        let context = [1, 2, 3, 7, 8, 9, 1, 2, 3];
        let mut drafter = Drafter::default();
        drafter.learn(3, 0);
        assert!(drafter.draft(&context, 8).is_empty());
        drafter.learn(3, 3);
        drafter.learn(3, 3);
        assert_eq!(drafter.draft(&context, 8), [7, 8, 9]);
    }
}
