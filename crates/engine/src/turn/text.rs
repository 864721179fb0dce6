//! From an answer's tokens to its events: whole characters, stop strings, reasoning and tool calls.

use inbrowser_contract::engine::EngineEvent;
use inbrowser_contract::engine::between::TurnRequest;
use inbrowser_tags::{Parser, Reach, Scanner, ThinkingParser, ToolCallParser};

use crate::Result;
use crate::chat::{TextStream, Tokenizer};

pub struct AnswerText {
    stream: TextStream,
    stops: Vec<String>,
    /// Text that may be the start of a stop string.
    unsent: Scanner,
    /// Each reads the events of the one before it.
    parsers: Vec<Box<dyn Parser>>,
    /// Those that the turn's owner has yet to take.
    pub events: Vec<EngineEvent>,
}

impl AnswerText {
    pub fn new(tokenizer: &Tokenizer, request: &TurnRequest) -> Self {
        let TurnRequest { opts, thinking, entropy, .. } = request;
        let mut parsers: Vec<Box<dyn Parser>> = Vec::new();
        if let Some(tags) = thinking {
            parsers.push(Box::new(ThinkingParser::new(tags.clone(), Reach::Leading)));
        }
        if !opts.tools().is_empty() {
            let reach =
                if opts.response_format.is_some() { Reach::Leading } else { Reach::Anywhere };
            parsers.push(Box::new(ToolCallParser::new(reach, *entropy)));
        }
        let (stream, stops) = (tokenizer.text_stream(), opts.stop().to_vec());
        Self { stream, stops, unsent: Scanner::default(), parsers, events: Vec::new() }
    }

    /// Takes the next token, which is not yet emitted.
    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<()> {
        self.unsent.push(&self.stream.push(tokenizer, token)?);
        Ok(())
    }

    /// Emits the text that is settled, which is all of it after the `last` token. Returns whether a
    /// stop string has ended it.
    pub fn flush(&mut self, tokenizer: &Tokenizer, last: bool) -> Result<bool> {
        if last {
            self.unsent.push(&self.stream.flush(tokenizer)?);
        }
        let mut scanned = self.unsent.scan(&self.stops);
        if last && !scanned.found {
            scanned.text += &self.unsent.flush();
        }
        if !scanned.text.is_empty() {
            self.emit(EngineEvent::Token { text: scanned.text });
        }
        Ok(scanned.found)
    }

    pub fn emit(&mut self, event: EngineEvent) {
        let mut events = vec![event];
        for parser in &mut self.parsers {
            for event in std::mem::take(&mut events) {
                parser.feed(event, &mut events);
            }
        }
        self.events.append(&mut events);
    }
}
