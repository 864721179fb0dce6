//! Server-sent events: the relay's frames, and a parser for anyone's.

use crate::Failure;
use crate::lines::{Lines, check_size};

/// The first frame of a stream, which makes proxies pass the headers on.
pub const STREAM_OPEN: &str = ": stream-open\n\n";
/// The frame that keeps a quiet stream alive.
pub const PING: &str = ": ping\n\n";
/// The frame that says that a job is over.
pub const DONE: &str = "data: [DONE]\n\n";
/// The data of [`DONE`].
pub const DONE_DATA: &str = "[DONE]";

/// The frame for one line of JSON.
pub fn encode(id: Option<u64>, json: &str) -> String {
    match id {
        Some(id) => format!("id: {id}\ndata: {json}\n\n"),
        None => format!("data: {json}\n\n"),
    }
}

/// One unit of a stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    /// An event, closed by its blank line.
    Event {
        /// The event's own `id` field. It is not inherited from earlier events.
        id: Option<String>,
        /// Its `data` lines, joined by LF.
        data: String,
    },
    /// A comment line, such as a ping.
    Comment,
    /// A line that is no SSE field. Some upstreams report errors this way.
    Stray(String),
}

/// A push parser that holds at most [`MAX_FRAME_BYTES`](crate::MAX_FRAME_BYTES) of an event.
#[derive(Debug, Default)]
pub struct Parser {
    lines: Lines,
    id: Option<String>,
    data: Option<String>,
}

impl Parser {
    /// The frames that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Frame>, Failure> {
        let mut frames = Vec::new();
        for line in self.lines.push(bytes)? {
            frames.extend(self.read_line(&line));
            check_size(self.data.as_ref().map_or(0, String::len))?;
        }
        Ok(frames)
    }

    /// What is left at the end of a stream that lacks its last blank line.
    /// A reader that resumes must not call this: the leftover may be half an event.
    pub fn finish(&mut self) -> Vec<Frame> {
        let last = self.lines.finish();
        [&last, ""].into_iter().filter_map(|line| self.read_line(line)).collect()
    }

    fn read_line(&mut self, line: &str) -> Option<Frame> {
        if line.is_empty() {
            let id = self.id.take();
            return self.data.take().map(|data| Frame::Event { id, data });
        }
        let (field, value) = line.split_at(line.bytes().take_while(|&byte| byte != b':').count());
        let value = value.strip_prefix(": ").or(value.strip_prefix(":")).unwrap_or_default();
        match (field, &mut self.data) {
            ("", _) => return Some(Frame::Comment),
            ("data", Some(data)) => data.extend(["\n", value]),
            ("data", None) => self.data = Some(value.into()),
            ("id", _) => self.id = Some(value.into()),
            ("event" | "retry", _) => {}
            _ => return Some(Frame::Stray(line.into())),
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{ErrorCode, MAX_FRAME_BYTES};

    fn event(id: Option<&str>, data: &str) -> Frame {
        Frame::Event { id: id.map(Into::into), data: data.into() }
    }

    fn parse(text: &str) -> Vec<Frame> {
        Parser::default().push(text.as_bytes()).unwrap()
    }

    #[test]
    fn the_relays_frames_read_back() {
        let stream = [STREAM_OPEN, &encode(Some(7), "{}"), PING, DONE].concat();
        let frames =
            [Frame::Comment, event(Some("7"), "{}"), Frame::Comment, event(None, DONE_DATA)];
        assert_eq!(parse(&stream), frames);
    }

    #[test]
    fn data_lines_join_and_lose_one_leading_space() {
        assert_eq!(parse("event: x\ndata:a\ndata:  b\ndata\n\n"), [event(None, "a\n b\n")]);
    }

    #[test]
    fn an_unclosed_event_waits_for_finish() {
        let mut parser = Parser::default();
        assert_eq!(parser.push(b"data: [DONE]").unwrap(), []);
        assert_eq!(parser.finish(), [event(None, DONE_DATA)]);
    }

    #[test]
    fn a_line_that_is_no_field_is_kept() {
        assert_eq!(parse("{\"error\": 1}\n"), [Frame::Stray("{\"error\": 1}".into())]);
    }

    #[test]
    fn an_endless_line_or_event_is_refused() {
        for ending in ["", "\n"] {
            let chunk = format!("data: {}{ending}", "x".repeat(MAX_FRAME_BYTES / 4));
            let mut parser = Parser::default();
            let failure = (0..5).find_map(|_| parser.push(chunk.as_bytes()).err());
            assert_eq!(failure.unwrap().code, ErrorCode::BadResponse);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reads_endings_and_a_bom_change_nothing(
            datas in prop::collection::vec("[a-z: é你👩]{0,9}", 0..6),
            ending in prop::sample::select(&["\n", "\r\n", "\r"]),
            bom in prop::sample::select(&["", "\u{feff}"]),
            read_size in 1..40_usize,
        ) {
            let clean: String = datas.iter().map(|data| encode(Some(3), data)).collect();
            let stream = format!("{bom}{}", clean.replace('\n', ending));
            let mut parser = Parser::default();
            let reads = stream.as_bytes().chunks(read_size);
            let frames: Vec<_> = reads.flat_map(|read| parser.push(read).unwrap()).collect();
            let expected: Vec<_> = datas.iter().map(|data| event(Some("3"), data)).collect();
            prop_assert_eq!(frames, expected);
        }
    }
}
