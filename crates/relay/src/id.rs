use std::fmt;

/// 128 bits that name a job or stand for a digest. As text, 32 lowercase hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; 16]);

impl Id {
    /// How many values [`shard`](Self::shard) has.
    pub const SHARDS: u8 = 16;

    /// An unguessable id.
    pub fn random() -> Result<Self, getrandom::Error> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        Ok(Self(bytes))
    }

    /// Reads the text form, and nothing else.
    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(u128::from_str_radix(text, 16).ok()?.to_be_bytes());
        (id.to_string() == text).then_some(id)
    }

    /// The first digit, by which a store may spread jobs over servers.
    pub fn shard(self) -> u8 {
        self.0[0] >> 4
    }

    /// This id, moved into the shard of `other`.
    pub fn beside(mut self, other: Self) -> Self {
        self.0[0] = other.0[0] & 0xf0 | self.0[0] & 0x0f;
        self
    }

    pub(crate) fn from_digest(digest: [u8; 32]) -> Self {
        Self(std::array::from_fn(|index| digest[index]))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}
