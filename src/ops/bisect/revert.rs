//! Tests whether taking a culprit out of the bad end takes its change back.

use anyhow::Result;

use crate::engine::{Criteria, Engine};
use crate::history::{History, Reverted};
use crate::ops::pair;
use crate::record::Pair;
use crate::record::finding::{Finding, Revert};
use crate::record::metric::Metric;
use crate::record::verdict::PairVerdict;
use crate::search;

/// A cure takes back at least this much of a step.
pub(super) const CURING_SHARE: f64 = 0.5;

/// Measures the last revision of `history` against itself without `culprit`.
pub fn verify_revert(
    engine: &mut Engine<'_>,
    history: &dyn History,
    culprit: &Finding,
    criteria: &Criteria,
) -> Result<Revert> {
    let (step, reverted) = match (culprit.change, history.without(culprit.ends.as_ref())?) {
        (Some(step), Reverted::Clean(reverted)) => (step.size.ln_1p(), reverted),
        (Some(_), Reverted::Conflict(files)) => return Ok(Revert::Conflict { files }),
        _ => return Ok(Revert::Unknown { why: "only a measured step between commits can be reverted".into() }),
    };
    let is_own_metric = culprit.metric == criteria.metric.name;
    let criteria = Criteria {
        cell: criteria.cell.clone(),
        metric: if is_own_metric { criteria.metric.clone() } else { Metric::named(&culprit.metric) },
        min_effect: (step.abs() * CURING_SHARE).exp_m1(),
    };
    engine.begin_search();
    let bad = Pair::ends_of(history.revisions()).newer;
    let compared = pair::compare(
        engine,
        Pair { older: bad, newer: &reverted },
        &criteria,
        pair::Judging::of_one_metric(&search::compare),
    )
    .map(|(comparison, _)| comparison);
    let Some(comparison) = engine.unless_cancelled(compared)? else {
        return Ok(Revert::Unknown { why: engine.stop().why.into() });
    };
    let size = comparison.change();
    let is_cured = size.is_some_and(|back| back.size.ln_1p() / step <= -CURING_SHARE);
    Ok(match (comparison.verdict, comparison.why) {
        (_, Some(why)) => Revert::Unknown { why },
        (PairVerdict::Better | PairVerdict::Worse, None) if is_cured => Revert::Cures { size },
        _ => Revert::DoesNotCure { size },
    })
}
