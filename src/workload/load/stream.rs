//! Reads a streamed completion, in OpenAI's shapes and in llama.cpp's own.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::reply::{Failure, NO_CODE, Reply, TextSpan};

/// llama.cpp's last event repeats the whole prompt.
const MOST_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(4 << 20).expect("not zero");
const MOST_BODY_BYTES: usize = 64 << 20;
const MOST_ERROR_BYTES: usize = 4096;

/// The JSON of one event, with the fields of every route and server that are read.
#[derive(Deserialize)]
struct Event {
    choices: Option<Vec<Choice>>,
    usage: Option<Usage>,
    error: Option<Value>,
    /// vLLM sends an error as an object of this kind.
    object: Option<String>,
    // The rest are llama.cpp's.
    content: Option<String>,
    stop: Option<bool>,
    tokens_evaluated: Option<u64>,
    tokens_predicted: Option<u64>,
    timings: Option<Timings>,
}

/// One completion in an OpenAI event. The chat route fills `delta`, and the other fills `text`.
#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    text: Option<String>,
    finish_reason: Option<String>,
}

/// What one event adds to a chat message.
#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<Value>>,
}

impl Delta {
    /// What the model wrote: an answer, its reasoning, or a piece of a call of a tool.
    fn text(self) -> Option<String> {
        let mut calls = String::new();
        for call in self.tool_calls.unwrap_or_default() {
            calls.extend(["name", "arguments"].into_iter().filter_map(|key| call["function"][key].as_str()));
        }
        let texts = [self.content, self.reasoning_content, self.reasoning, Some(calls)];
        texts.into_iter().flatten().find(|text| !text.is_empty())
    }
}

/// The failure that an error's JSON, or its plain text, describes.
fn failure_in(data: &str) -> Failure {
    let Ok(json) = serde_json::from_str::<Value>(data) else { return Failure::new(data) };
    let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(&json);
    let message = error["message"].as_str().or(error["content"].as_str()).or(error.as_str());
    Failure {
        code: error["code"].as_i64().unwrap_or(NO_CODE),
        message: message.map_or_else(|| error.to_string(), String::from),
    }
}

/// The server's own count of a request's tokens.
#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

/// llama.cpp's own measurements of a request.
#[derive(Deserialize)]
struct Timings {
    prompt_n: Option<i64>,
    prompt_ms: Option<f64>,
    predicted_per_token_ms: Option<f64>,
    draft_n: Option<u64>,
    draft_n_accepted: Option<u64>,
}

/// The reader of one reply's bytes, which may come in any pieces.
pub struct Stream {
    decoder: SseDecoder,
    /// The start of the line that is being read.
    line: Vec<u8>,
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
            line: Vec::new(),
            bytes: 0,
            keeps_text,
            is_whole: false,
            is_done: false,
        }
    }

    /// Takes in bytes that came at `now`.
    pub fn feed(&mut self, bytes: &[u8], now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        self.bytes += bytes.len();
        if self.bytes > MOST_BODY_BYTES {
            return Err(Failure::new(format!("the reply is over the limit of {} MiB", MOST_BODY_BYTES >> 20)));
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.is_done {
                break;
            }
            self.look_for_error_field(piece)?;
            self.decode(piece, now, reply)?;
        }
        Ok(())
    }

    /// Until September 2025 llama.cpp sent an error in a field of its own, which the standard says to ignore.
    fn look_for_error_field(&mut self, piece: &[u8]) -> Result<(), Failure> {
        self.line.extend(piece.iter().take(MOST_ERROR_BYTES - self.line.len()));
        if piece.ends_with(b"\n") {
            if let Some(error) = self.line.strip_prefix(b"error:") {
                return Err(failure_in(String::from_utf8_lossy(error).trim()));
            }
            self.line.clear();
        }
        Ok(())
    }

    fn decode(&mut self, mut bytes: &[u8], now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        let too_large = |_| Failure::new(format!("an event is over the limit of {} MiB", MOST_EVENT_BYTES.get() >> 20));
        while !self.is_done
            && let Some(event) = self.decoder.next(&mut bytes)
        {
            let SseEvent::Message(message) = event.map_err(too_large)? else { continue };
            match message.event.as_ref() {
                "error" => return Err(failure_in(message.data.trim())),
                "ping" | "keepalive" | "heartbeat" => {}
                _ => self.take(message.data.trim(), now, reply)?,
            }
        }
        Ok(())
    }

    /// Judges a stream that has ended.
    pub fn finish(mut self, now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        // The last event may lack its blank line. If it is no event at all, the stream was cut inside it.
        self.look_for_error_field(b"\n")?;
        let last = self.feed(b"\n\n", now, reply);
        match (self.is_whole && last.is_ok(), reply.events) {
            (true, _) => Ok(()),
            (false, 0) => Err(Failure::new("the reply holds no events; the server may not stream on this route")),
            (false, _) => Err(Failure::new("the stream was cut before its end")),
        }
    }

    fn take(&mut self, data: &str, now: Duration, reply: &mut Reply) -> Result<(), Failure> {
        if data == "[DONE]" {
            self.is_done = true;
            self.is_whole |= reply.events_with_text > 0;
            return Ok(());
        }
        if data.is_empty() {
            return Ok(());
        }
        let event: Event =
            serde_json::from_str(data).map_err(|_| Failure::new(format!("a malformed event: {data}")))?;
        if event.error.is_some() || event.object.as_deref() == Some("error") {
            return Err(failure_in(data));
        }
        reply.events += 1;
        let mut text = event.content;
        if let Some(choice) = event.choices.into_iter().flatten().next() {
            match choice.finish_reason.as_deref() {
                Some(reason @ ("error" | "abort")) => {
                    return Err(Failure::new(format!("the server ended the reply with `{reason}`")));
                }
                None | Some("") => {}
                Some(_) => self.is_whole = true,
            }
            text = choice.delta.and_then(Delta::text).or(choice.text);
        }
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            reply.events_with_text += 1;
            reply.text_span.get_or_insert(TextSpan { first: now, last: now }).last = now;
            if self.keeps_text {
                reply.pieces.push(text);
            }
        }
        if let Some(usage) = event.usage {
            (reply.server_input_tokens, reply.server_output_tokens) = (usage.prompt_tokens, usage.completion_tokens);
        }
        if let Some(timings) = event.timings {
            (reply.server_prompt_ms, reply.server_token_ms) = (timings.prompt_ms, timings.predicted_per_token_ms);
            reply.server_processed_tokens = timings.prompt_n.and_then(|count| count.try_into().ok());
            reply.drafted_tokens = timings.draft_n.unwrap_or_default();
            reply.accepted_tokens = timings.draft_n_accepted.unwrap_or_default();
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

    const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n";

    #[test]
    fn an_error_in_mid_stream_fails_the_request_in_every_form() {
        let cases = [
            (r#"error: {"code":500,"message":"no room"}"#, "no room"),
            ("event: error\ndata: no room", "no room"),
            (r#"data: {"error":{"message":"no room"}}"#, "no room"),
            (r#"data: {"object":"error","message":"no room"}"#, "no room"),
            (r#"data: {"choices":[{"finish_reason":"abort"}]}"#, "the server ended the reply with `abort`"),
        ];
        for (event, message) in cases {
            for piece in [1, 7, 999] {
                let (_, outcome) = read(format!("{TOKEN}{event}\n\ndata: [DONE]\n\n").as_bytes(), piece);
                assert_eq!(outcome.unwrap_err().message, message);
            }
        }
    }

    #[test]
    fn a_call_of_a_tool_is_text_and_a_ping_is_nothing() {
        let call = r#"data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"f","arguments":"{"}}]}}]}"#;
        let (reply, outcome) = read(format!("event: ping\ndata: alive\n\n{call}\n\ndata: [DONE]\n\n").as_bytes(), 9);
        assert_eq!((outcome, reply.events, reply.pieces), (Ok(()), 1, vec!["f{".to_owned()]));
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
