//! Guesses the next tokens by looking the last ones up in the context.
//!
//! A guess is only ever checked against the model, so it changes the speed and never the answer.

use inbrowser_kernels::GROUP;

/// With the token before them, a draft's tokens share one read of the weights.
const DRAFT_TOKENS: usize = GROUP - 1;

/// The chance that a guess is right after a match of 1, 2, … tokens, until the answer shows better.
const FIRST_ODDS: [f32; 6] = [0.2, 0.3, 0.45, 0.6, 0.7, 0.85];

/// How much one guess moves those odds.
const LEARNING_RATE: f32 = 0.15;

/// Longer matches than this are not told apart.
const LONGEST_MATCH: usize = 48;

pub struct Drafter {
    odds: [f32; FIRST_ODDS.len()],
    /// How much of the context the odds have learned from, or need not.
    learned: usize,
}

impl Drafter {
    pub fn new(prompt_tokens: usize) -> Self {
        Self { odds: FIRST_ODDS, learned: prompt_tokens }
    }

    /// Up to `most` tokens: as many as are likely enough to repay their checking, which takes
    /// `cost` of a plain step for each.
    pub fn draft<'a>(&mut self, context: &'a [u32], most: usize, cost: f32) -> &'a [u32] {
        self.learn(context);
        let Some((matched, guesses)) = look_up(context) else { return &[] };
        let mut chance = 1.0;
        let worthwhile =
            (matched..).take(most.min(DRAFT_TOKENS).min(guesses.len())).take_while(|&length| {
                chance *= *self.odds_after(length);
                chance > cost
            });
        &guesses[..worthwhile.count()]
    }

    /// Scores the guess that each new token would have had. That is free, so the odds follow the
    /// answer even while nothing is drafted.
    fn learn(&mut self, context: &[u32]) {
        for at in std::mem::replace(&mut self.learned, context.len())..context.len() {
            if let Some((matched, guesses)) = look_up(&context[..at]) {
                let odds = self.odds_after(matched);
                *odds += LEARNING_RATE * (f32::from(guesses[0] == context[at]) - *odds);
            }
        }
    }

    fn odds_after(&mut self, matched: usize) -> &mut f32 {
        &mut self.odds[matched.min(FIRST_ODDS.len()) - 1]
    }
}

/// The length of the longest earlier copy of the context's end, and what followed it.
fn look_up(context: &[u32]) -> Option<(usize, &[u32])> {
    let matched = |end: usize| {
        let pairs = context[..end].iter().rev().zip(context.iter().rev());
        pairs.take(LONGEST_MATCH).take_while(|(earlier, last)| earlier == last).count()
    };
    let ends = (1..context.len()).filter(|&end| context.last() == Some(&context[end - 1]));
    ends.map(|end| (matched(end), end)).max().map(|(matched, end)| (matched, &context[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_wins_over_the_latest() {
        let context = [1, 2, 3, 4, 50, 51, 52, 53, 9, 2, 3, 4, 60, 1, 2, 3, 4];
        let draft = |cost, most| Drafter::new(context.len()).draft(&context, most, cost).to_vec();
        assert_eq!(draft(0.3, 8), [50, 51, 52]);
        assert_eq!(draft(0.3, 1), [50]);
        assert_eq!(draft(0.5, 8), [50]);
    }

    #[test]
    fn it_backs_off_after_misses_and_returns_after_hits() {
        // Three known tokens, each time followed by a new one.
        let mut context: Vec<u32> = (10..20).flat_map(|new| [new, 1, 2, 3]).collect();
        assert!(!Drafter::new(context.len()).draft(&context, 8, 0.3).is_empty());
        let mut drafter = Drafter::new(4);
        assert!(drafter.draft(&context, 8, 0.3).is_empty());

        context.extend((0..6).flat_map(|run| (0..8).chain(0..8).map(move |i| 100 + 10 * run + i)));
        context.extend([99, 1, 2, 3]);
        assert!(!drafter.draft(&context, 8, 0.3).is_empty());
    }
}
