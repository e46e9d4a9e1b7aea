//! Tests whether taking a culprit out of the bad end takes its change back.

use anyhow::Result;

use crate::engine::{Criteria, Engine};
use crate::history::{History, Reverted};
use crate::ops::pair;
use crate::record::Pair;
use crate::record::metric::Metric;
use crate::record::verdict::{Culprit, PairVerdict, Revert};
use crate::search;

/// Measures the last revision of `history` against itself without `culprit`.
pub fn verify_revert(
    engine: &mut Engine<'_>,
    history: &dyn History,
    culprit: &Culprit,
    criteria: &Criteria,
) -> Result<Revert> {
    let sides = Pair { older: &culprit.parent, newer: culprit.last() };
    let (step, reverted) = match (culprit.change, history.without(sides)?) {
        (Some(step), Reverted::Clean(reverted)) => (step.size.ln_1p(), reverted),
        (Some(_), Reverted::Conflict(files)) => return Ok(Revert::Conflict { files }),
        _ => return Ok(Revert::Unknown { why: "only a measured step between commits can be reverted".into() }),
    };
    let is_own_metric = culprit.metric == criteria.metric.name;
    let criteria = Criteria {
        cell: criteria.cell.clone(),
        metric: if is_own_metric { criteria.metric.clone() } else { Metric::named(&culprit.metric) },
        // A cure takes back at least half of the step.
        min_effect: (step.abs() / 2.0).exp_m1(),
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
    let takes_back = size.is_some_and(|back| back.size.ln_1p() / step <= -0.5);
    Ok(match (comparison.verdict, comparison.why) {
        (_, Some(why)) => Revert::Unknown { why },
        (PairVerdict::Better | PairVerdict::Worse, None) if takes_back => Revert::Cures { size },
        _ => Revert::DoesNotCure { size },
    })
}
