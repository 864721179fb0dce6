//! Text to tokens and back, keeping a caller's text from ever becoming a control token.

use std::collections::BTreeMap;
use std::fmt::Display;

use tokenizers::decoders::Decoder;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Encoding, Override};

use crate::{Error, Result};

/// Unicode noncharacters. A break inside a control token keeps it from matching, and a mark in the
/// caller's own text is spelled so that it is never taken for a break.
const MARK: &str = "\u{fdd0}";
const BREAK: &str = "\u{fdd0}\u{fdd1}";
const LITERAL_MARK: &str = "\u{fdd0}\u{fdd2}";

const PIECE_BYTES: usize = 1 << 16;

pub struct Tokenizer {
    pub json: String,
    inner: tokenizers::Tokenizer,
    control_tokens: BTreeMap<u32, String>,
}

fn failed(error: impl Display) -> Error {
    Error::bad_model(format!("its tokenizer failed: {error}"))
}

impl Tokenizer {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let json = String::from_utf8(json.to_vec()).map_err(failed)?;
        let inner = tokenizers::from_str(&json).map_err(failed)?;
        let added = inner.get_added_vocabulary().get_added_tokens_decoder();
        let control_tokens = added
            .filter(|(_, token)| token.special)
            .map(|(id, token)| (id, token.content))
            .collect();
        Ok(Self { json, inner, control_tokens })
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// Whether a token stands for the same bytes wherever it is. SentencePiece's do not.
    pub fn is_byte_level(&self) -> bool {
        matches!(self.inner.get_decoder(), Some(Decoder::ByteLevel(_)))
    }

    pub fn vocab_size(&self) -> usize {
        self.inner.get_vocab_size(true)
    }

    /// `text`, with every control token in it broken in a way that `encode_escaped` mends.
    pub fn escape(&self, text: &str) -> String {
        let mut text = text.replace(MARK, LITERAL_MARK);
        for token in self.control_tokens.values() {
            if let Some((second, _)) = token.char_indices().nth(1).filter(|_| text.contains(token))
            {
                text = text.replace(token, &[&token[..second], BREAK, &token[second..]].concat());
            }
        }
        text
    }

    /// The tokens of a rendered template. Only its own, unescaped control tokens are control tokens.
    pub fn encode_escaped(&self, text: &str) -> Result<Vec<u32>> {
        let tokens = self.encode(text, false)?;
        if !text.contains(MARK) {
            return Ok(tokens);
        }
        let (mut mended, mut rest) = (Vec::new(), text);
        for (&id, control) in tokens.iter().filter_map(|id| self.control_tokens.get_key_value(id)) {
            let (before, after) = rest.split_once(control).unwrap_or(("", rest));
            mended.extend(self.encode_text(&unescape(before))?);
            mended.push(id);
            rest = after;
        }
        mended.extend(self.encode_text(&unescape(rest))?);
        Ok(mended)
    }

    /// The tokens of `text`, none of them a control token.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(text, true)
    }

    fn encode(&self, text: &str, control_is_text: bool) -> Result<Vec<u32>> {
        let options = EncodeOptions::no_specials().with_encode_special_tokens(control_is_text);
        let options = options.with_truncation(Override::Off).with_padding(Override::Off);
        let mut tokens = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(self.piece_end(rest));
            let encoded = self.inner.encode(piece, &options).wait().map_err(failed)?;
            tokens.extend(encoded.iter().flat_map(Encoding::ids));
            rest = after;
        }
        Ok(tokens)
    }

    /// Where to cut a long text without changing its tokens: between two words. Encoding takes some
    /// 70 bytes for each of the text, and wasm memory never shrinks.
    fn piece_end(&self, text: &str) -> usize {
        let between_words = |three: &[u8]| {
            three[0].is_ascii_alphabetic() && three[1] == b' ' && three[2].is_ascii_alphabetic()
        };
        let mut threes = text.as_bytes().windows(3).enumerate().skip(PIECE_BYTES);
        let cut = threes.find(|(_, three)| between_words(three)).filter(|_| self.is_byte_level());
        cut.map_or(text.len(), |(at, _)| at + 1)
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, &DecodeOptions::default()).map_err(failed)
    }

    pub fn text_stream(&self) -> TextStream {
        TextStream {
            stream: self.inner.decode_stream(Vec::new(), DecodeOptions::default()),
            held: Vec::new(),
        }
    }
}

fn unescape(text: &str) -> String {
    text.replace(BREAK, "").replace(LITERAL_MARK, MARK)
}

/// An answer's text, in pieces that never split a character.
pub struct TextStream {
    stream: DecodeStream,
    /// The tokens since the last piece.
    held: Vec<u32>,
}

impl TextStream {
    /// The text that `token` completes.
    pub fn push(&mut self, tokenizer: &Tokenizer, token: u32) -> Result<String> {
        self.held.push(token);
        match self.stream.step(&[token]) {
            Ok(None) => Ok(String::new()),
            Ok(Some(piece)) => {
                self.held.clear();
                Ok(piece)
            }
            // A stray byte can make a decoder think again about text that has already been sent.
            Err(_) => self.flush(tokenizer),
        }
    }

    /// What is held back, less a character that was cut.
    pub fn flush(&mut self, tokenizer: &Tokenizer) -> Result<String> {
        let held = std::mem::replace(self, tokenizer.text_stream()).held;
        Ok(tokenizer.decode(&held)?.trim_end_matches(char::REPLACEMENT_CHARACTER).to_owned())
    }
}
