//! From an upstream's bytes to events: framing and error spotting, the same for every protocol.

use std::pin::Pin;

use futures::{Stream, StreamExt, stream};
use inbrowser_contract::sse::{self, Frame};
use inbrowser_contract::{ErrorCode, Lines, ModelEvent, TurnEvent};
use serde_json::Value;

use crate::fault::Fault;
use crate::json::json_or_text;
use crate::platform;
use crate::turn::Turn;

/// The most of an error's body that is read.
pub const MAX_ERROR_BYTES: usize = 64 << 10;

/// What one protocol makes of its stream. Each method may end the turn.
pub trait Protocol {
    /// Whether the stream is lines of JSON, rather than server-sent events.
    const JSON_LINES: bool = false;

    /// Reads one JSON payload.
    fn payload(&mut self, payload: &Value, turn: &mut Turn) -> Result<(), Fault>;

    /// The `error` that `payload` reports, if it reports one.
    fn error_in(payload: &Value) -> Option<&Value> {
        payload.get("error").filter(|error| !error.is_null())
    }

    /// Reads `data: [DONE]`.
    fn done(&mut self, _turn: &mut Turn) -> Result<(), Fault> {
        Ok(())
    }

    /// Reads the end of the stream. What follows a turn's first ending is never seen.
    fn closed(&mut self, _turn: &mut Turn) -> Result<(), Fault> {
        Err(Fault::ended_early())
    }
}

/// A turn whose faults are not yet events.
pub type Steps = platform::Boxed<Result<ModelEvent, Fault>>;

/// The events in `body`. They may go on past the first ending, where the caller stops.
/// If the turn ends well before `body` does, `leftover` gets the rest.
pub fn decode<S: Stream<Item = Result<B, Fault>>, B: AsRef<[u8]>>(
    body: S,
    protocol: impl Protocol,
    leftover: fn(Pin<Box<S>>),
) -> impl Stream<Item = Result<ModelEvent, Fault>> {
    let decoder = Decoder {
        protocol,
        turn: Turn::default(),
        lines: Lines::default(),
        sse: sse::Parser::default(),
        stray: String::new(),
    };
    let reads = stream::unfold(
        (Some(Box::pin(body)), decoder),
        move |(mut body, mut decoder)| async move {
            let outcome = match body.as_mut()?.next().await {
                Some(Ok(bytes)) => decoder.push(bytes.as_ref()),
                Some(Err(fault)) => decoder.stray_error().and(Err(fault.quoting(&decoder.stray))),
                None => {
                    body = None;
                    decoder.finish()
                }
            };
            let events = std::mem::take(&mut decoder.turn.events);
            if let Some(rest) = body.take_if(|_| events.iter().any(TurnEvent::is_terminal)) {
                leftover(rest);
            }
            let steps = events.into_iter().map(Ok).chain(outcome.err().map(Err));
            Some((stream::iter(steps), (body, decoder)))
        },
    );
    reads.flatten()
}

struct Decoder<P> {
    protocol: P,
    turn: Turn,
    lines: Lines,
    sse: sse::Parser,
    /// Text outside any event: an error as bare JSON or in an `error:` field, or a web page.
    stray: String,
}

impl<P: Protocol> Decoder<P> {
    fn push(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let frames = if P::JSON_LINES {
            self.lines.push(bytes)?.into_iter().map(line_frame).collect()
        } else {
            self.sse.push(bytes)?
        };
        frames.into_iter().try_for_each(|frame| self.frame(frame))
    }

    fn finish(&mut self) -> Result<(), Fault> {
        let frames =
            if P::JSON_LINES { vec![line_frame(self.lines.finish())] } else { self.sse.finish() };
        for frame in frames {
            match frame {
                Frame::Event { data, .. } if is_cut_off(&data) => return Err(Fault::ended_early()),
                frame => self.frame(frame)?,
            }
        }
        self.stray_error()?;
        if self.stray.starts_with(['<', '{', '[']) {
            return Err(not_a_stream(&self.stray));
        }
        self.protocol.closed(&mut self.turn)
    }

    fn frame(&mut self, frame: Frame) -> Result<(), Fault> {
        match frame {
            Frame::Event { data, .. } => return self.data(&data),
            Frame::Stray(line) if self.stray.len() < MAX_ERROR_BYTES => self.stray.push_str(&line),
            Frame::Stray(_) | Frame::Comment => {}
        }
        Ok(())
    }

    fn data(&mut self, data: &str) -> Result<(), Fault> {
        match data.trim() {
            "" => Ok(()),
            sse::DONE_DATA => self.stray_error().and_then(|()| self.protocol.done(&mut self.turn)),
            json => {
                let payload = serde_json::from_str(json).map_err(|_| not_a_stream(json))?;
                if let Some(error) = P::error_in(&payload) {
                    return Err(Fault::reported(None, error));
                }
                self.protocol.payload(&payload, &mut self.turn)?;
                self.turn.check_size()
            }
        }
    }

    fn stray_error(&self) -> Result<(), Fault> {
        let field = self.stray.strip_prefix("error:");
        let body = json_or_text(field.unwrap_or(&self.stray));
        match P::error_in(&body).or(field.and(Some(&body))) {
            Some(error) => Err(Fault::reported(None, error)),
            None => Ok(()),
        }
    }
}

fn line_frame(line: String) -> Frame {
    if line.starts_with('{') { Frame::Event { id: None, data: line } } else { Frame::Stray(line) }
}

/// Whether the last data of a stream is only the start of a payload.
fn is_cut_off(data: &str) -> bool {
    let data = data.trim();
    !["", sse::DONE_DATA].contains(&data) && serde_json::from_str::<Value>(data).is_err()
}

fn not_a_stream(text: &str) -> Fault {
    Fault::new(ErrorCode::BadResponse, "The provider sent something other than its events", text)
}
