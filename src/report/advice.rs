//! What to do after a verdict.

use std::path::Path;

use super::verdict::{listed, version};
use crate::record::bisection::{Bisection, Verdict};
use crate::record::finding::{Finding, Remedy, Step};
use crate::record::plain::{self, PlainChange};
use crate::record::{Pair, quoted};

/// The last lines of a bisect. `report` is its bug report, if that could be written.
pub fn after_bisect(bisection: &Bisection, report: Option<&Path>) -> String {
    let report =
        report.map_or("what `llamatrack report --format markdown` prints".into(), |path| path.display().to_string());
    match bisection.verdict() {
        Verdict::Found => {
            let mut lines = ways_out(bisection);
            lines.push(format!("to report it, paste {report}"));
            lines.join("\n  ")
        }
        Verdict::NoChange if bisection.differs_the_other_way() => {
            "check which end is the good one, or add `--find any`".into()
        }
        Verdict::NoChange => {
            "give the very command and model that showed it, with --command, or an older good end".into()
        }
        // Each open range has its own advice.
        Verdict::Inconclusive => format!("try the advice above, or share what is known: paste {report}"),
    }
}

/// How to do without the regressions until they are mended: each remedy, and a version for those that have none.
pub fn ways_out(bisection: &Bisection) -> Vec<String> {
    let culprits = bisection.culprits();
    let mut ways = Vec::from_iter(culprits.iter().filter_map(|(culprit, step)| remedy(bisection, culprit, step)));
    let is_uncured = |found: &&Finding| {
        let has_its_remedy =
            |(culprit, step): &(&Finding, &Step)| culprit.has_same_ends(found) && step.remedy.is_some();
        found.step().is_some_and(|step| step.is_worse != Some(false)) && !culprits.iter().any(has_its_remedy)
    };
    let steps = Vec::from_iter(bisection.tests().flat_map(Finding::steps));
    let uncured = steps.into_iter().filter(|step| step.all().iter().any(is_uncured));
    if let Some(first) = uncured.min_by_key(|step| step.ends.older.position) {
        let kind = if first.ends.older.is_prebuilt() { "release" } else { "commit" };
        let which = if ways.is_empty() { "the" } else { "for the rest, the" };
        let is_open_before =
            |each: &&Finding| each.open().is_some() && each.ends.older.position < first.ends.older.position;
        let what = match bisection.tests().flat_map(Finding::all).find(is_open_before) {
            Some(_) => format!("{kind} before this change"),
            None => format!("good {kind}"),
        };
        ways.push(format!("{which} last {what} is {}", version(bisection, &first.ends.older)));
    }
    ways
}

fn remedy(bisection: &Bisection, culprit: &Finding, step: &Step) -> Option<String> {
    let Remedy { arguments, on, change, metrics, is_higher_better } = step.remedy.as_ref()?;
    let telling = plain::telling(metrics, &culprit.metric, bisection.min_effect);
    let (own, others) = telling.split_first()?;
    let figure = PlainChange::of(own, &step.labels);
    let share = -change.size.ln_1p() / culprit.change?.size.ln_1p();
    // Later commits may have moved the level, so that undoing this step leads to a new one.
    let reached = metrics.iter().find(|each| each.metric == culprit.metric).map(|each| each.medians.newer);
    let is_near = |(before, reached): (Pair<f64>, f64)| {
        (reached - before.older).abs() < (before.newer - before.older).abs() / 2.0
    };
    let is_back = share >= Remedy::WHOLE_SHARE && culprit.levels().zip(reached).is_some_and(is_near);
    let mut text = format!(
        "adding `{}` to {} takes {} from {}",
        quoted(arguments),
        version(bisection, on),
        figure.name,
        figure.levels_with(if is_back { "back to" } else { "to" })?
    );
    if share < Remedy::WHOLE_SHARE {
        text += &format!(", which undoes {:.0}% of the change", 100.0 * share);
    }
    let (mut prices, mut unjudged) = (Vec::new(), Vec::new());
    for other in others {
        let Some(change) = other.change.filter(|change| change.stands_out(bisection.min_effect)) else { continue };
        let claim = PlainChange::of(other, &step.labels).claim();
        match is_higher_better.get(&other.metric) {
            Some(is_rise_good) if *is_rise_good == (change.size > 0.0) => {}
            Some(_) => prices.push(claim),
            None => unjudged.push(claim),
        }
    }
    text.extend(listed(prices.into_iter()).map(|prices| format!("; but then {prices}")));
    text.extend(listed(unjudged.into_iter()).map(|unjudged| format!("; also, {unjudged}")));
    Some(text)
}
