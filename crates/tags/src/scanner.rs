//! Finds stop strings and tags in text that arrives in pieces.

/// Streamed text, less the end that may yet turn out to begin a pattern.
#[derive(Debug, Default)]
pub struct Scanner {
    held: String,
}

/// What a scan let through.
#[derive(Debug, PartialEq, Eq)]
pub struct Scanned {
    /// Text that is no part of a pattern.
    pub text: String,
    /// Whether a pattern came right after it. What follows the pattern is left for the next scan.
    pub found: bool,
}

impl Scanner {
    /// Adds the next piece.
    pub fn push(&mut self, piece: &str) {
        self.held.push_str(piece);
    }

    /// Takes the text up to the first of `patterns`, or as much as cannot be the start of one.
    pub fn scan(&mut self, patterns: &[impl AsRef<str>]) -> Scanned {
        let patterns = || patterns.iter().map(AsRef::as_ref);
        let first =
            patterns().filter_map(|pattern| Some((self.held.find(pattern)?, pattern.len()))).min();
        let (end, skipped) = first.unwrap_or_else(|| {
            let mut starts = self.held.char_indices().map(|(at, _)| at);
            let open =
                starts.find(|&at| patterns().any(|pattern| pattern.starts_with(&self.held[at..])));
            (open.unwrap_or(self.held.len()), 0)
        });
        let text = self.held[..end].to_owned();
        self.held.drain(..end + skipped);
        Scanned { text, found: first.is_some() }
    }

    /// Takes what is held, once no more text will come.
    pub fn flush(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
