//! The figures of a server's run, from its replies.

use super::baseline::recited;
use super::interface::{Reading, RunFailure};
use super::load::conversation::TurnCost;
use super::load::{Replies, Reply};
use crate::record::metric::{
    DRAFT_ACCEPTANCE, ERROR_RATE, OF_LOAD, PROMPT_MS, REPROCESSED_TOKENS, TOKEN_MS, TOKENS_PER_S, TURN_TOKENS,
};
use crate::record::{Done, Metrics, Status};
use crate::stats::quantile;

pub fn read_replies(warm_up: &Replies, replies: &Replies) -> Result<Reading, RunFailure> {
    let mut notes = Vec::new();
    if let Some((message, _)) = replies.commonest_failures(1).first() {
        notes.push(format!("{} of {} requests failed: {message}", replies.failures().count(), replies.0.len()));
    }
    if replies.good().next().is_none() {
        return Err(RunFailure::new(Status::RunFailed, notes.join("; ")));
    }
    if replies.good().all(|reply| reply.events == 0) {
        // Vectors and scores come in no events, and are no tokens.
        let mut metrics = figures(replies);
        metrics.remove(TOKENS_PER_S);
        return Ok(Reading { metrics, notes, ..Reading::default() });
    }
    notes.extend(replies.note_on_silence());
    let mut in_order = Vec::from_iter(&replies.0);
    in_order.sort_by_key(|reply| reply.sample);
    let good = replies.good().count() as f64;
    let letters: f64 = replies.good().map(|reply| recited(&reply.pieces.concat())).sum();
    Ok(Reading {
        metrics: figures(replies),
        done: Done { tokens: Some(replies.output_tokens() / good), recited: Some(letters / good), ..Done::default() },
        notes,
        tokens: Some(warm_up.output_tokens() + replies.output_tokens()),
        text: Some(in_order.iter().map(|reply| reply.pieces.concat() + "\n").collect()),
        ..Reading::default()
    })
}

fn figures(replies: &Replies) -> Metrics {
    let seconds: [fn(&Reply) -> Option<f64>; 3] = [Reply::ttft_s, Reply::tpot_s, |reply| Some(reply.latency_s())];
    let quantiles = seconds.into_iter().flat_map(|figure| {
        let sorted = replies.figures(figure);
        [0.5, 0.9, 0.99].map(|share| quantile(&sorted, share).map(|seconds| 1e3 * seconds))
    });
    let others = [
        (TOKENS_PER_S, Some(replies.output_tokens() / replies.wall_s())),
        (ERROR_RATE, Some(replies.error_rate())),
        (DRAFT_ACCEPTANCE, replies.draft_acceptance()),
        (PROMPT_MS, quantile(&replies.figures(|reply| reply.server_prompt_ms), 0.5)),
        (TOKEN_MS, quantile(&replies.figures(|reply| reply.server_token_ms), 0.5)),
    ];
    let figures = OF_LOAD.into_iter().zip(quantiles).chain(others);
    figures.filter_map(|(name, figure)| Some((name.to_owned(), figure?))).collect()
}

pub fn add_turn_costs(reading: &mut Reading, costs: &[TurnCost]) {
    if costs.is_empty() {
        reading.notes.push("the server does not say how many prompt tokens it processed; try --route llama".into());
        return;
    }
    let mean = |tokens: fn(&TurnCost) -> u64| costs.iter().map(tokens).sum::<u64>() as f64 / costs.len() as f64;
    reading.metrics.insert(TURN_TOKENS.to_owned(), mean(|cost| cost.processed));
    reading.metrics.insert(REPROCESSED_TOKENS.to_owned(), mean(|cost| cost.processed_again));
}
