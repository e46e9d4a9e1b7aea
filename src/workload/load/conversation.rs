//! Conversations, in which each request repeats all that was said before it.

use std::time::Instant;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::arrivals::Schedule;
use super::client::{Client, runtime};
use super::prompts::{Prompt, Prompts};
use super::reply::Reply;
use crate::settings::Route;

const NEXT_QUESTION: &str = "Go on, and tell what happened next.";

/// Holds a conversation of `turns` requests for each request of a closed `schedule`.
/// A failed request ends its conversation.
pub fn hold(
    client: &Client,
    prompts: &Prompts,
    schedule: &Schedule,
    turns: u32,
    is_wanted: &(dyn Fn() -> bool + Sync),
) -> Result<Vec<Vec<Reply>>> {
    let start = Instant::now();
    let stream = |first: usize| {
        let runtime = runtime()?;
        let mut conversations = Vec::new();
        for number in (first..schedule.most.requests).step_by(schedule.streams) {
            if !is_wanted() || start.elapsed() >= schedule.most.time {
                break;
            }
            let mut prompt = prompts.get(schedule.first + number);
            let mut replies = Vec::new();
            for _ in 0..turns {
                let reply = runtime.block_on(client.send(prompt.clone(), start, None));
                let has_failed = reply.failure.is_some();
                add_turn(&mut prompt, client.endpoint.route, &reply.pieces.concat());
                replies.push(reply);
                if has_failed {
                    break;
                }
            }
            conversations.push(replies);
        }
        anyhow::Ok(conversations)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..schedule.streams).map(|first| scope.spawn(move || stream(first))).collect();
        let mut conversations = Vec::new();
        for thread in threads {
            conversations.extend(thread.join().map_err(|_| anyhow!("a thread that sends requests panicked"))??);
        }
        Ok(conversations)
    })
}

/// Adds the `answer` and a further question to the prompt.
fn add_turn(prompt: &mut Prompt, route: Route, answer: &str) {
    let fields = &mut prompt.fields;
    if route == Route::Chat {
        let opening = || json!([{ "role": "user", "content": prompt.text }]);
        if let Value::Array(messages) = fields.entry("messages").or_insert_with(opening) {
            messages.push(json!({ "role": "assistant", "content": answer }));
            messages.push(json!({ "role": "user", "content": NEXT_QUESTION }));
        }
        return;
    }
    let addition = format!("{answer}\n{NEXT_QUESTION}\n");
    match fields.entry("prompt").or_insert_with(|| prompt.text.clone().into()) {
        Value::String(text) => text.push_str(&addition),
        Value::Array(parts) => parts.push(addition.into()),
        _ => {}
    }
}

/// What a later turn cost in prompt tokens.
pub struct TurnCost {
    /// The tokens that the server processed. The rest came from its cache.
    pub processed: u64,
    /// How many of those were already in the prompt of the turn before.
    pub processed_again: u64,
}

/// The cost of each turn after the first, where the server says how many tokens it processed.
pub fn turn_costs(conversations: &[Vec<Reply>]) -> Vec<TurnCost> {
    let cost = |turns: &[Reply]| {
        let processed = turns[1].server_processed_tokens?;
        let cached = turns[1].server_input_tokens?.saturating_sub(processed);
        Some(TurnCost { processed, processed_again: turns[0].server_input_tokens?.saturating_sub(cached) })
    };
    conversations.iter().flat_map(|replies| replies.windows(2)).filter_map(cost).collect()
}
