use inbrowser_contract::ModelEvent;

/// A run of events as they are stored: one line of JSON each. An event is encoded only once.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lines {
    text: String,
    count: u32,
}

impl Lines {
    /// Takes text in which every line ends with LF.
    pub fn new(text: String) -> Self {
        let count = text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        Self { text, count }
    }

    /// The lines, each with its LF.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The number of events.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Adds `more` at the end.
    pub fn extend(&mut self, more: &Self) {
        self.text.push_str(&more.text);
        self.count += more.count;
    }

    /// The text of the last `count` events. The time taken grows with those, not with the rest.
    pub fn last(&self, count: u32) -> &str {
        let before = self.text.rmatch_indices('\n').nth(count as usize);
        &self.text[before.map_or(0, |(at, _)| at + 1)..]
    }

    /// Drops all but the last `count` events.
    pub fn keep_last(mut self, count: u32) -> Self {
        if count < self.count {
            self.text.drain(..self.text.len() - self.last(count).len());
            self.count = count;
        }
        self
    }
}

impl From<&ModelEvent> for Lines {
    fn from(event: &ModelEvent) -> Self {
        let mut text = serde_json::to_string(event).expect("an event has only string keys");
        text.push('\n');
        Self { text, count: 1 }
    }
}
