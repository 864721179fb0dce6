use inbrowser_contract::Failure;
use inbrowser_contract::sse::{DONE_DATA, Frame, Parser};

/// What a frame means to the reader.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// The next event's JSON.
    Event(String),
    /// The relay is there, and the model is quiet.
    Ping,
    /// Events were skipped, or the stream is not the relay's, so this connection is of no more use.
    Gap,
    /// The job is over.
    Done,
}

/// A place in a job's log, kept across connections.
pub struct Cursor {
    offset: u32,
    parser: Parser,
    /// Whether this connection has had a frame of the relay's.
    greeted: bool,
}

impl Cursor {
    pub fn new(from: u32) -> Self {
        Self { offset: from, parser: Parser::default(), greeted: false }
    }

    /// The index of the next event.
    pub fn offset(&self) -> u32 {
        self.offset
    }

    /// Forgets the half frame that a lost connection left behind.
    pub fn reconnect(&mut self) {
        *self = Self::new(self.offset);
    }

    /// The steps that `bytes` completes, up to the first gap.
    pub fn read(&mut self, bytes: &[u8]) -> Result<Vec<Step>, Failure> {
        let mut steps = Vec::new();
        for frame in self.parser.push(bytes)? {
            steps.extend(self.step(frame));
            if steps.last() == Some(&Step::Gap) {
                break;
            }
        }
        Ok(steps)
    }

    fn step(&mut self, frame: Frame) -> Option<Step> {
        let (id, data) = match frame {
            // The opening comment proves nothing: a relay in a crash loop sends it too.
            Frame::Comment => {
                return std::mem::replace(&mut self.greeted, true).then_some(Step::Ping);
            }
            Frame::Stray(_) => return None,
            Frame::Event { id, data } => (id.and_then(|id| id.parse::<u32>().ok()), data),
        };
        self.greeted |= id.is_some();
        match id {
            _ if !self.greeted => Some(Step::Gap),
            _ if data == DONE_DATA => Some(Step::Done),
            Some(id) if id < self.offset => None,
            Some(id) if id > self.offset => Some(Step::Gap),
            _ => {
                self.offset = self.offset.saturating_add(1);
                Some(Step::Event(data))
            }
        }
    }
}
