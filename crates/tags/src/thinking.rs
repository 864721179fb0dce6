use inbrowser_contract::engine::{EngineEvent, ThinkingTags};

use crate::Parser;
use crate::tagged::{Piece, Reach, Tagged};

/// Turns the text between a model's thinking tags into `thinking` events.
pub struct ThinkingParser(Tagged);

impl ThinkingParser {
    /// `tags` must be [valid](ThinkingTags::validate).
    pub fn new(tags: ThinkingTags, reach: Reach) -> Self {
        Self(Tagged::new([tags.open_tag, tags.close_tag], tags.implicit_open, reach))
    }
}

impl Parser for ThinkingParser {
    fn feed(&mut self, event: EngineEvent, events: &mut Vec<EngineEvent>) {
        self.0.feed(event, &mut |piece| {
            match piece {
                Piece::Inside(text) => events.push(EngineEvent::Thinking { text }),
                Piece::Other(event) => events.push(event),
                Piece::Opened | Piece::Closed => {}
            }
            true
        });
    }
}
