//! What came of each request.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::stats::sorted;

/// llmperf's code for a failure that has none of its own.
pub const NO_CODE: i64 = -1;

/// Why a request gave no whole reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The HTTP status, or the code in an error event.
    pub code: i64,
    pub message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { code: NO_CODE, message: message.into() }
    }
}

/// When the first and the last text of a reply came.
#[derive(Clone, Copy, Debug)]
pub struct TextSpan {
    pub first: Duration,
    pub last: Duration,
}

/// What came of one request. Its times count from the start of the test.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Which of the prompts it answers.
    pub sample: usize,
    /// When it was due. Latencies count from here, so a client that falls behind hides nothing.
    pub scheduled: Duration,
    pub sent: Duration,
    pub text_span: Option<TextSpan>,
    pub ended: Duration,
    pub events: u64,
    pub events_with_text: u64,
    /// The length that the prompt was made to have.
    pub planned_input_tokens: u64,
    pub server_input_tokens: Option<u64>,
    pub server_output_tokens: Option<u64>,
    /// How many of the prompt's tokens llama.cpp processed, and did not find in its cache.
    pub server_processed_tokens: Option<u64>,
    /// llama.cpp's own times for the prompt, and for each token after it.
    pub server_prompt_ms: Option<f64>,
    pub server_token_ms: Option<f64>,
    /// The tokens that llama.cpp's draft proposed, and those of them that the model kept.
    pub drafted_tokens: u64,
    pub accepted_tokens: u64,
    /// Each event's text, if it was asked for.
    pub pieces: Vec<String>,
    pub failure: Option<Failure>,
}

impl Reply {
    pub fn input_tokens(&self) -> u64 {
        self.server_input_tokens.unwrap_or(self.planned_input_tokens)
    }

    pub fn output_tokens(&self) -> u64 {
        self.server_output_tokens.unwrap_or(self.events_with_text)
    }

    pub fn latency_s(&self) -> f64 {
        self.ended.saturating_sub(self.scheduled).as_secs_f64()
    }

    pub fn ttft_s(&self) -> Option<f64> {
        Some(self.text_span?.first.saturating_sub(self.scheduled).as_secs_f64())
    }

    /// The mean gap between tokens. A reply that came in one piece shows none.
    pub fn tpot_s(&self) -> Option<f64> {
        if self.events_with_text <= 1 || self.output_tokens() <= 1 {
            return None;
        }
        let TextSpan { first, last } = self.text_span?;
        Some((last - first).as_secs_f64() / (self.output_tokens() - 1) as f64)
    }
}

/// Every request of a test, in the order of sending.
#[derive(Clone, Debug, Default)]
pub struct Replies(pub Vec<Reply>);

impl Replies {
    pub fn good(&self) -> impl Iterator<Item = &Reply> {
        self.0.iter().filter(|reply| reply.failure.is_none())
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.0.iter().filter_map(|reply| reply.failure.as_ref())
    }

    /// One figure of each good reply that has it, sorted.
    pub fn figures(&self, figure: impl Fn(&Reply) -> Option<f64>) -> Vec<f64> {
        sorted(self.good().filter_map(figure))
    }

    /// The latency of each good reply, sorted.
    pub fn latencies_s(&self) -> Vec<f64> {
        self.figures(|reply| Some(reply.latency_s()))
    }

    /// The seconds until the last request was due.
    pub fn last_due_s(&self) -> f64 {
        self.0.iter().map(|reply| reply.scheduled).max().unwrap_or_default().as_secs_f64()
    }

    /// The seconds until the last request ended.
    pub fn wall_s(&self) -> f64 {
        self.0.iter().map(|reply| reply.ended).max().unwrap_or_default().as_secs_f64()
    }

    pub fn output_tokens(&self) -> f64 {
        self.good().fold(0.0, |sum, reply| sum + reply.output_tokens() as f64)
    }

    /// The share of all drafted tokens that were accepted, if any were drafted.
    pub fn draft_acceptance(&self) -> Option<f64> {
        let drafted: f64 = self.good().map(|reply| reply.drafted_tokens as f64).sum();
        (drafted > 0.0).then(|| self.good().map(|reply| reply.accepted_tokens as f64).sum::<f64>() / drafted)
    }

    /// Says how many good replies had no text, if any had none.
    pub fn note_on_silence(&self) -> Option<String> {
        let count = self.good().filter(|reply| reply.events > 0 && reply.text_span.is_none()).count();
        (count > 0).then(|| format!("{count} of {} replies had no text, so no TTFT", self.0.len()))
    }

    pub fn error_rate(&self) -> f64 {
        self.failures().count() as f64 / self.0.len().max(1) as f64
    }

    /// The commonest messages, with how many requests had each.
    pub fn commonest_failures(&self, most: usize) -> Vec<(&str, usize)> {
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        self.failures().for_each(|failure| *counts.entry(&failure.message).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts.truncate(most);
        counts
    }
}
