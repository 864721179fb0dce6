//! Which of a chat's oldest turns to leave out.
//!
//! To drop only as much as needed would move the prompt's start at every turn, and nothing cached
//! would fit it. So a chat is cut at milestones, which are counted from its first message and
//! therefore stay where they are as it grows. The prompt depends on the chat alone, never on the cache.

use inbrowser_contract::engine::GenerateOpts;
use inbrowser_contract::{ModelMessage, Role};

use super::{Chat, MOST_BYTES_A_TOKEN, Prompt};
use crate::{Error, Result};

/// About what a template writes around a message.
const TOKENS_AROUND_A_MESSAGE: usize = 5;

impl Chat {
    /// A prompt that leaves room for an answer of `answer` tokens, or for a quarter of the window.
    pub(super) fn trim(
        &self,
        messages: &[ModelMessage],
        opts: &GenerateOpts,
        answer: usize,
    ) -> Result<Prompt> {
        let system = messages.iter().take_while(|message| message.role == Role::System).count();
        let (system, turns) = messages.split_at(system);
        let without = |dropped: usize| [system, &turns[dropped..]].concat();

        // What is left must start with the user, as templates expect.
        let cuts = (0..turns.len().max(1)).filter(|&at| at == 0 || turns[at].role == Role::User);
        let cuts: Vec<usize> = cuts.collect();
        let room = answer.min(self.window / 4).max(1);
        let too_long = |&cut: &usize| {
            matches!(self.encode_within(&without(cut), opts, room), Err(Error::Overflow { .. }))
        };
        let mut cut = cuts[..cuts.len() - 1].partition_point(too_long);
        if cut > 0 {
            let opening = [system, &[ModelMessage::new(Role::User, "")]].concat();
            let fixed =
                self.encode_within(&opening, opts, 0).map_or(self.window, |tokens| tokens.len());
            let spacing = (self.window - self.window / 4).saturating_sub(fixed) / 2;
            cut = milestone(&self.offsets(turns)?, &cuts, cut, spacing.max(1));
        }
        let dropped = cuts[cut];
        Ok(Prompt {
            tokens: self.encode_within(&without(dropped), opts, 1)?,
            dropped: Some(dropped),
        })
    }

    /// About how many tokens come before each of `messages`, and then before their end.
    fn offsets(&self, messages: &[ModelMessage]) -> Result<Vec<usize>> {
        let mut offsets = vec![0];
        for (before, message) in messages.iter().enumerate() {
            let text = message.content();
            let uncounted = text.len() / MOST_BYTES_A_TOKEN >= self.window;
            let tokens =
                if uncounted { self.window } else { self.tokenizer.encode_text(text)?.len() };
            offsets.push(offsets[before] + tokens + TOKENS_AROUND_A_MESSAGE);
        }
        Ok(offsets)
    }
}

/// The first of `cuts` from number `least` on that has passed a multiple of `spacing`, or that starts a
/// turn of that size, such as a document. The exchange before the question is kept if it fits.
fn milestone(offsets: &[usize], cuts: &[usize], least: usize, spacing: usize) -> usize {
    let offset = |cut: usize| offsets[cuts[cut]];
    let is_milestone = |&cut: &usize| {
        offset(cut) / spacing > offset(cut - 1) / spacing
            || offset(cut + 1) - offset(cut) >= spacing
    };
    let latest = least.max(cuts.len() - 2);
    (least..latest).find(is_milestone).unwrap_or(latest)
}
