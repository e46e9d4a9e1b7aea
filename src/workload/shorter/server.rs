//! Shorter forms of a server's load: fewer requests, fewer tokens, and a short prompt.

use super::{FEW_TOKENS, Form, Forms, Whole};
use crate::llama::flags;
use crate::record::metric::{PROMPT_MS, TOKEN_MS, TPOT_MS, TTFT_MS, TURN_TOKENS};
use crate::settings::Traffic;
use crate::workload::load::LENGTH_FIELDS;

/// A reply needs so many tokens to have a time between them.
const LEAST_TOKENS: u32 = 2;

pub fn of_server(whole: &Whole<'_>) -> Option<Forms> {
    let (usual, own) = (whole.plan.traffic, &whole.plan.requests);
    let (first_ms, token_ms) = (whole.figure(TTFT_MS)?, whole.figure(TPOT_MS).unwrap_or_default());
    let usual_tokens = whole.run.done.tokens.unwrap_or(usual.tokens.into());
    // The user's own requests say for themselves how long their prompts and their replies are.
    let has_field = |names: &[&str]| own.bodies.iter().any(|body| names.iter().any(|name| body.contains_key(*name)));
    let has_own_prompts = own.dataset.is_some() || has_field(&["prompt", "messages"]);
    let has_own_length = has_field(&LENGTH_FIELDS);

    // A warm-up of one request on each stream comes first.
    let rounds = |requests: usize| {
        1.0 + (requests.div_ceil(usual.streams.max(1) as usize) as f64) * f64::from(own.turns.unwrap_or(1))
    };
    let reply_ms = first_ms + usual_tokens * token_ms;
    let whole_ms = match own.duration {
        Some(duration) => reply_ms + 1e3 * duration.as_secs_f64(),
        None => reply_ms * rounds(own.bodies.len().max(usual.requests as usize)),
    };
    let form = |tokens: u32, words: u32| {
        // The context would otherwise shrink with the traffic, and memory and speed with it.
        let context = flags::value_of(whole.arguments, "-c").filter(|_| whole.plan.run_command.is_none());
        let mut plan = whole.with(Vec::from_iter(context.map(|size| ("-c", Some(size.to_owned())))).as_slice());
        let tokens = if has_own_length { usual.tokens } else { tokens.min(usual.tokens) };
        let prompt_words = if has_own_prompts { usual.prompt_words } else { words.min(usual.prompt_words) };
        plan.traffic = Traffic { requests: usual.streams, tokens, prompt_words, ..usual };
        plan.requests.duration = None;
        plan.requests.bodies = own.bodies.iter().take(usual.streams as usize).cloned().collect();
        let share_of = |part: u32, all: u32| f64::from(part.max(1)) / f64::from(all.max(1));
        let reply_ms = first_ms * share_of(prompt_words, usual.prompt_words)
            + usual_tokens * token_ms * share_of(tokens, usual.tokens);
        Form { plan, metric: whole.metric.to_owned(), share: reply_ms * rounds(usual.streams as usize) / whole_ms }
    };
    let (few_tokens, few_words) = (FEW_TOKENS as u32, Traffic::DEFAULT.prompt_words);
    let mut cheaper = match whole.metric {
        TPOT_MS | TOKEN_MS => vec![form(few_tokens, usual.prompt_words), form(few_tokens, few_words)],
        TTFT_MS | PROMPT_MS => vec![form(LEAST_TOKENS, usual.prompt_words)],
        TURN_TOKENS => Vec::new(),
        _ if whole.is_cost() => vec![form(LEAST_TOKENS, usual.prompt_words), form(LEAST_TOKENS, few_words)],
        // A tail of the latencies, or the throughput, needs all the requests.
        _ => return None,
    };
    cheaper.push(form(usual.tokens, usual.prompt_words));
    Some(Forms { alone: None, cheaper })
}
