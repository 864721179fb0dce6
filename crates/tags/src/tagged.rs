//! Finds a pair of tags in an answer's text.

use inbrowser_contract::engine::EngineEvent;

use crate::{Scanned, Scanner};

/// Where in an answer a tag counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// At any place.
    Anywhere,
    /// Before any other text. Later it may be part of the answer, as in a JSON string.
    Leading,
}

/// Text between two tags, which may span tokens.
pub struct Tagged {
    tags: [String; 2],
    inside: bool,
    reach: Reach,
    /// Whether text other than white space has come outside the tags.
    begun: bool,
    text: Scanner,
}

pub enum Piece {
    Opened,
    Inside(String),
    Closed,
    /// Text outside the tags, or an event that is not text.
    Other(EngineEvent),
}

impl Tagged {
    pub fn new(tags: [String; 2], inside: bool, reach: Reach) -> Self {
        Self { tags, inside, reach, begun: false, text: Scanner::default() }
    }

    /// Hands each piece of `event` to `take`, which says whether a close tag really closes.
    pub fn feed(&mut self, event: EngineEvent, mut take: &mut dyn FnMut(Piece) -> bool) {
        let EngineEvent::Token { text } = event else {
            let held = self.text.flush();
            self.piece(held).map(&mut take);
            take(Piece::Other(event));
            return;
        };
        self.text.push(&text);
        loop {
            let tag = &self.tags[usize::from(self.inside)];
            let Scanned { mut text, mut found } = self.text.scan(&[tag]);
            self.begun |= !self.inside && !text.trim().is_empty();
            if self.begun && self.reach == Reach::Leading {
                text += if std::mem::take(&mut found) { tag } else { "" };
                text += &self.text.flush();
            }
            self.piece(text).map(&mut take);
            if !found {
                return;
            }
            self.inside ^= take(if self.inside { Piece::Closed } else { Piece::Opened });
        }
    }

    fn piece(&self, text: String) -> Option<Piece> {
        let piece = |text| {
            if self.inside {
                Piece::Inside(text)
            } else {
                Piece::Other(EngineEvent::Token { text })
            }
        };
        (!text.is_empty()).then(|| piece(text))
    }
}
