//! Reads a streamed completion, in OpenAI's shapes and in llama.cpp's own.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::reply::{Failure, NO_CODE, Reply};

/// llama.cpp's last event repeats the whole prompt.
const MOST_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(4 << 20).expect("not zero");
const MOST_BODY_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
struct Event {
    choices: Option<Vec<Choice>>,
    usage: Option<Usage>,
    error: Option<Value>,
    // The rest are llama.cpp's.
    content: Option<String>,
    stop: Option<bool>,
    tokens_evaluated: Option<u64>,
    tokens_predicted: Option<u64>,
    timings: Option<Timings>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    text: Option<String>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Timings {
    prompt_ms: Option<f64>,
    predicted_per_token_ms: Option<f64>,
}

pub struct Stream {
    decoder: SseDecoder,
    bytes: usize,
    keeps_text: bool,
    /// The server said that the reply is whole. Its usage may still follow.
    pub is_whole: bool,
    /// Nothing follows.
    pub is_done: bool,
}

impl Stream {
    pub fn new(keeps_text: bool) -> Self {
        Self {
            decoder: SseDecoder::with_limit(MOST_EVENT_BYTES),
            bytes: 0,
            keeps_text,
            is_whole: false,
            is_done: false,
        }
    }

    /// Takes in bytes that came at `now`.
    pub fn feed(&mut self, mut bytes: &[u8], now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        self.bytes += bytes.len();
        if self.bytes > MOST_BODY_BYTES {
            return Err(Failure::new(format!("the reply is over the limit of {} MiB", MOST_BODY_BYTES >> 20)));
        }
        while let Some(event) = self.decoder.next(&mut bytes).filter(|_| !self.is_done) {
            let too_large =
                |_| Failure::new(format!("an event is over the limit of {} MiB", MOST_EVENT_BYTES.get() >> 20));
            if let SseEvent::Message(message) = event.map_err(too_large)? {
                self.take(message.data.trim(), now, reply)?;
            }
        }
        Ok(())
    }

    /// Judges a stream that has ended.
    pub fn finish(mut self, now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        // The last event may lack its blank line. If it is no event at all, the stream was cut inside it.
        let last = self.feed(b"\n\n", now, reply);
        match (self.is_whole && last.is_ok(), reply.events) {
            (true, _) => Ok(()),
            (false, 0) => Err(Failure::new("the reply holds no events; the server may not stream on this route")),
            (false, _) => Err(Failure::new("the stream was cut before its end")),
        }
    }

    fn take(&mut self, data: &str, now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        if data == "[DONE]" {
            (self.is_done, self.is_whole) = (true, self.is_whole || reply.events_with_text > 0);
            return Ok(());
        } else if data.is_empty() {
            return Ok(());
        }
        let event: Event =
            serde_json::from_str(data).map_err(|_| Failure::new(format!("a malformed event: {data}")))?;
        if let Some(error) = event.error {
            let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), String::from);
            return Err(Failure { code: error["code"].as_i64().unwrap_or(NO_CODE), message });
        }
        reply.events += 1;
        let mut texts = [event.content, None, None, None];
        if let Some(choice) = event.choices.into_iter().flatten().next() {
            self.is_whole |= choice.finish_reason.is_some_and(|reason| !reason.is_empty());
            texts[0] = choice.text;
            if let Some(delta) = choice.delta {
                texts = [texts[0].take(), delta.content, delta.reasoning_content, delta.reasoning];
            }
        }
        if let Some(text) = texts.into_iter().flatten().find(|text| !text.is_empty()) {
            reply.events_with_text += 1;
            reply.text_span.get_or_insert([now; 2])[1] = now;
            reply.pieces.extend(self.keeps_text.then_some(text));
        }
        if let Some(usage) = event.usage {
            (reply.server_input_tokens, reply.server_output_tokens) = (usage.prompt_tokens, usage.completion_tokens);
        }
        if let Some(timings) = event.timings {
            (reply.server_prompt_ms, reply.server_token_ms) = (timings.prompt_ms, timings.predicted_per_token_ms);
        }
        if event.stop == Some(true) {
            (self.is_whole, self.is_done) = (true, true);
            reply.server_input_tokens = reply.server_input_tokens.or(event.tokens_evaluated);
            reply.server_output_tokens = reply.server_output_tokens.or(event.tokens_predicted);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(body: &[u8], piece: usize) -> (Reply, Result<(), Failure>) {
        let (mut stream, mut reply) = (Stream::new(true), Reply::default());
        let fed = body.chunks(piece).try_for_each(|bytes| stream.feed(bytes, Duration::ZERO, &mut reply));
        let outcome = fed.and_then(|()| stream.finish(Duration::ZERO, &mut reply));
        (reply, outcome)
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_reply_reads_the_same_in_any_pieces_and_fails_if_cut(
            texts in prop::collection::vec(".{1,6}", 1..5),
            end in "\n|\r\n",
            piece in 1..40usize,
            cut: prop::sample::Index,
        ) {
            let event = |text: Option<&str>| format!("data: {}{end}{end}", serde_json::json!({ "choices": [{ "delta": { "content": text } }] }));
            let start: String = [None].into_iter().chain(texts.iter().map(|text| Some(text.as_str()))).map(event).collect();
            let (reply, outcome) = read(format!(": hello{end}{start}data: [DONE]").as_bytes(), piece);
            prop_assert_eq!((outcome, reply.events as usize, reply.pieces), (Ok(()), texts.len() + 1, texts));
            prop_assert!(read(&start.as_bytes()[..cut.index(start.len())], piece).1.is_err());
        }
    }
}
