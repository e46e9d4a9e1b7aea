//! Reads llama.cpp's timing lines, which the generator prints and a user's own command may pass on.

use super::baseline::recited;
use super::interface::Reading;
use crate::llama::era::Era;
use crate::llama::timings;
use crate::record::metric::EVAL_MS;
use crate::record::{Done, Quirk};

/// The last block of timing lines in `output`. Its wording settles what the eval line means.
pub fn read(era: &Era, output: &str) -> Option<Reading> {
    let block = timings::parse(output).into_iter().max_by_key(|block| block.metrics.contains_key(EVAL_MS))?;
    let mut quirks = era.quirks.clone();
    quirks.retain(|quirk| *quirk != Quirk::EvalIncludesPrompt);
    if block.eval_includes_prompt {
        quirks.insert(0, Quirk::EvalIncludesPrompt);
    }
    // The last token is sampled but never evaluated.
    let tokens = block.evaluations.map(|count| count as f64 + 1.0);
    Some(Reading {
        metrics: block.metrics,
        last_digits: block.last_digits,
        done: Done { tokens, recited: Some(recited(output)), ..Done::default() },
        tokens,
        quirks: Some(quirks),
        ..Reading::default()
    })
}
