//! Splits bytes into lines, wherever the reads happen to end.

use crate::{ErrorCode, Failure};

/// The most bytes that one line, or one server-sent event, may hold.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// A push parser for lines that end in LF, CRLF or CR. A leading byte-order mark is dropped.
#[derive(Debug, Default)]
pub struct Lines {
    partial: Vec<u8>,
    after_cr: bool,
    past_first: bool,
}

impl Lines {
    /// The lines that `bytes` completes, without their endings.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<String>, Failure> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let ends_crlf = self.after_cr && piece == b"\n";
            self.after_cr = piece.ends_with(b"\r");
            check_size(self.partial.len() + piece.len())?;
            match piece {
                _ if ends_crlf => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.partial.extend_from_slice(text);
                    lines.push(self.finish());
                }
                text => self.partial.extend_from_slice(text),
            }
        }
        Ok(lines)
    }

    /// Takes the line in progress, for a stream that may end without a line ending.
    pub fn finish(&mut self) -> String {
        let bytes = std::mem::take(&mut self.partial);
        let bom = if self.past_first { "" } else { "\u{feff}" };
        self.past_first = true;
        String::from_utf8_lossy(bytes.strip_prefix(bom.as_bytes()).unwrap_or(&bytes)).into_owned()
    }
}

pub(crate) fn check_size(bytes: usize) -> Result<(), Failure> {
    let message = "The server sent over 32 MB as one event. Check that the URL is the right one.";
    if bytes > MAX_FRAME_BYTES {
        Err(Failure::new(ErrorCode::BadResponse, message))
    } else {
        Ok(())
    }
}
