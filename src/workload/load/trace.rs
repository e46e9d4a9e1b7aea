//! The requests in Chrome's trace format, which Perfetto also reads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use serde_json::{Value, json};

use super::Replies;

/// One span for each phase of each request. Requests that overlap get lanes of their own.
pub fn events(replies: &Replies) -> impl Iterator<Item = Value> {
    let mut lanes: BinaryHeap<Reverse<(Duration, usize)>> = BinaryHeap::new();
    replies.0.iter().flat_map(move |reply| {
        let is_free = lanes.peek().is_some_and(|Reverse((until, _))| *until <= reply.scheduled);
        let lane = if is_free { lanes.pop().map_or(0, |Reverse((_, lane))| lane) } else { lanes.len() };
        lanes.push(Reverse((reply.ended, lane)));
        let first = reply.text_span.map_or(reply.ended, |span| span.first);
        let phases = [
            ("queued", reply.scheduled, reply.sent),
            ("first token", reply.sent, first),
            ("generation", first, reply.ended),
        ];
        let error = reply.failure.as_ref().map(|failure| &failure.message);
        phases.into_iter().filter(|(_, from, to)| from < to).map(move |(name, from, to)| {
            let [ts, dur] = [from, to - from].map(|time| 1e6 * time.as_secs_f64());
            let args = json!({ "sample": reply.sample, "tokens": reply.output_tokens(), "error": error });
            json!({ "name": name, "ph": "X", "pid": 1, "tid": lane, "ts": ts, "dur": dur, "args": args })
        })
    })
}
