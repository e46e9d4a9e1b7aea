//! The load that a server is put under.

use std::fmt;

pub const MOST_REQUESTS: u32 = 1_000_000;
pub const MOST_STREAMS: u32 = 10_000;
pub const MOST_TOKENS: u32 = 2_000_000;

/// The requests of one run of a server.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    pub requests: u32,
    /// How many requests are open at once.
    pub streams: u32,
    pub prompt_words: u32,
    /// The length of each reply.
    pub tokens: u32,
}

impl Traffic {
    pub const DEFAULT: Self = Self { requests: 8, streams: 1, prompt_words: 32, tokens: 64 };
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, streams, prompt_words, tokens } = self;
        write!(f, "{requests} requests, {streams} at once, {prompt_words} words in, {tokens} tokens out")
    }
}
