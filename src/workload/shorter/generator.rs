//! Shorter forms of the generator: fewer tokens, and a short prompt.

use super::{FEW_TOKENS, Form, Forms, Whole, set};
use crate::record::metric::{EVAL_MS, PROMPT_MS, PROMPT_TOKEN_MS, TOKEN_MS};

/// The first token comes from the prompt, so with fewer than these nothing is timed as generation.
const LEAST_TOKENS: u64 = 2;
const SHORT_PROMPT: &str = "Here is a long story:";
/// A short prompt takes about as long as so many generated tokens.
const SHORT_PROMPT_IN_TOKENS: f64 = 2.0;

pub fn of_generator(whole: &Whole<'_>) -> Option<Forms> {
    let (token_ms, eval_ms) = (whole.figure(TOKEN_MS)?, whole.figure(EVAL_MS)?);
    let prompt_ms = whole.figure(PROMPT_MS).unwrap_or_default();
    let made = whole.run.done.tokens.unwrap_or(eval_ms / token_ms) as u64;
    let form = |tokens: u64, keeps_prompt: bool| {
        let tokens = tokens.min(made).max(LEAST_TOKENS);
        let mut flags = vec![set("-n", tokens)];
        let mut before_ms = prompt_ms;
        if !keeps_prompt {
            flags.extend([("-f", None), ("-bf", None), ("-p", Some(SHORT_PROMPT.to_owned()))]);
            before_ms = prompt_ms.min(SHORT_PROMPT_IN_TOKENS * token_ms);
        }
        let share = (before_ms + (tokens - 1) as f64 * token_ms) / (prompt_ms + eval_ms);
        Form { plan: whole.with(&flags), metric: whole.metric.to_owned(), share }
    };
    let with_either_prompt = |tokens| Forms { alone: None, cheaper: vec![form(tokens, true), form(tokens, false)] };
    match whole.metric {
        TOKEN_MS => Some(with_either_prompt(FEW_TOKENS)),
        PROMPT_TOKEN_MS | PROMPT_MS => Some(Forms { alone: Some(form(LEAST_TOKENS, true)), cheaper: Vec::new() }),
        _ => whole.is_cost().then(|| with_either_prompt(LEAST_TOKENS)),
    }
}
