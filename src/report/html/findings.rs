//! The page's steps, slopes, bisects, comparisons and explanations.

use super::catalogue::Catalogue;
use super::data::{self, Basis, Bisect, Comparison, Evidence, Move, OpenRange, Role};
use super::history::difference;
use crate::analysis::{Compared, Trends};
use crate::record::bisection::{Bisection, Verdict};
use crate::record::change::{Change, MetricChange, PairChange};
use crate::record::explanation::Explanation;
use crate::record::finding::{Finding, Open, Step};
use crate::record::metric::{self, ERROR_RATE, FAILURE, HEADLINES, Metric, TOKENS_PER_S, by_importance};
use crate::record::{Conditions, Pair, RevisionInfo, Row, counted, tidy};
use crate::report::comparison::Summary;
use crate::report::flame::Flame;
use crate::report::privacy::scrub;
use crate::report::pull_request::verdict_word;
use crate::report::{explanation, verdict};

fn role(metric: &str, before: f64, change: f64) -> Role {
    match metric::cost(metric) {
        Some(cost) if change.abs() >= cost.least_effect(before) => Role::Cost,
        None if by_importance(metric).0 <= HEADLINES.len() || [TOKENS_PER_S, ERROR_RATE].contains(&metric) => {
            Role::Test
        }
        _ => Role::Minor,
    }
}

/// The steps and slopes that no bisect has confirmed.
pub fn moves(trends: &Trends, catalogue: &mut Catalogue<'_>) -> Vec<Move> {
    let mut moves = Vec::new();
    for step in &trends.steps {
        let Some(sigmas) = step.score else { continue };
        moves.push(Move {
            basis: Basis::Step { sigmas },
            role: role(&step.metric, step.levels.older, step.change),
            metric: catalogue.metric(&step.workload, &step.metric, step.machine.as_deref()),
            from: catalogue.commit(&step.previous),
            to: catalogue.commit(&step.revision),
            before: step.levels.older,
            after: step.levels.newer,
            change: step.change,
            interval: Some(step.interval),
        });
    }
    for slope in &trends.slopes {
        moves.push(Move {
            basis: Basis::Slope { sigmas: slope.size.sigmas },
            role: role(&slope.metric, slope.size.before, slope.size.change),
            metric: catalogue.metric(&slope.workload, &slope.metric, slope.machine.as_deref()),
            from: catalogue.commit(&slope.from),
            to: catalogue.commit(&slope.to),
            before: tidy(slope.size.before),
            after: tidy(slope.size.after),
            change: slope.size.change,
            interval: Some(slope.size.interval),
        });
    }
    moves
}

/// A culprit is shown however small it is. What else moved with it is shown from `min_effect` up.
pub fn bisect(bisection: &Bisection, stored: &[&Row], min_effect: f64, catalogue: &mut Catalogue<'_>) -> Bisect {
    let lead = &bisection.lead;
    let evidence = |PairChange { ends, change }| Evidence {
        older: ends.older,
        newer: ends.newer,
        change: change.size,
        interval: change.interval,
        duels: change.duels,
    };
    let describe = |(found, step)| culprit(bisection, found, step, stored, min_effect, catalogue);
    Bisect {
        culprits: bisection.culprits().into_iter().map(describe).collect(),
        open: bisection.open_ranges().into_iter().map(|(found, open)| open_range(found, open, catalogue)).collect(),
        metric: catalogue.metric(&lead.workload, &lead.metric, catalogue.names.label(&bisection.setup)),
        from: catalogue.commit(&lead.ends.older),
        to: catalogue.commit(&lead.ends.newer),
        conclusion: conclusion(bisection),
        text: scrub(&verdict::bisection(bisection)),
        command: scrub(&bisection.command),
        evidence: lead.pairs().into_iter().map(evidence).collect(),
    }
}

fn conclusion(bisection: &Bisection) -> String {
    let metric = &bisection.lead.metric;
    match bisection.verdict() {
        Verdict::Found => format!("{} found", counted(bisection.culprits().len(), "culprit")),
        Verdict::Inconclusive => "Inconclusive".to_owned(),
        Verdict::NoChange if bisection.differs_the_other_way() => {
            format!("The ends differ in {metric}, but not in the direction that was searched")
        }
        Verdict::NoChange if Metric::named(metric).is_figure() => {
            format!("No net change of {}% or more in {metric}", tidy(100.0 * bisection.min_effect))
        }
        Verdict::NoChange => format!("No change in {metric}"),
    }
}

fn open_range(found: &Finding, open: &Open, catalogue: &mut Catalogue<'_>) -> OpenRange {
    OpenRange {
        from: catalogue.commit(&found.ends.older),
        to: catalogue.commit(&found.ends.newer),
        suspects: open.commits,
        cell: scrub(&found.workload),
        metric: found.metric.clone(),
        why: scrub(&open.why),
        remedy: scrub(&open.remedy),
    }
}

fn culprit(
    bisection: &Bisection,
    found: &Finding,
    step: &Step,
    stored: &[&Row],
    min_effect: f64,
    catalogue: &mut Catalogue<'_>,
) -> data::Culprit {
    let (from, to) = (catalogue.commit(&found.ends.older), catalogue.commit(&found.ends.newer));
    let mut moved = |metric: &str, levels: Pair<f64>, change: Change| Move {
        basis: Basis::Bisect { duels: change.duels },
        role: if metric == found.metric && !bisection.is_of_sweep {
            Role::Test
        } else {
            role(metric, levels.older, change.size)
        },
        metric: catalogue.metric(&found.workload, metric, catalogue.names.label(&bisection.setup)),
        from,
        to,
        before: levels.older,
        after: levels.newer,
        change: change.size,
        interval: change.interval,
    };
    let mut moves = Vec::new();
    if let (Some(levels), Some(change)) = (step.levels, found.change) {
        moves.push(moved(&found.metric, levels, change));
        for other in &step.other_metrics {
            if let Some(change) = other.change.filter(|change| change.stands_out(min_effect)) {
                moves.push(moved(&other.metric, other.medians, change));
            }
        }
    }
    let breaks = if found.metric == FAILURE { breaks(found, stored) } else { None };
    data::Culprit {
        parent: from,
        commits: step.commits.iter().map(|commit| catalogue.commit(commit)).collect(),
        moves,
        effect: match breaks {
            Some(true) => "it begins to fail".to_owned(),
            Some(false) => "it stops failing".to_owned(),
            None => verdict::effect(found),
        },
        breaks,
        reasons: verdict::circumstances(bisection, found, step).iter().map(|line| scrub(line)).collect(),
        log_lines: verdict::log_diff(step).iter().map(|line| scrub(line)).collect(),
    }
}

/// Whether the culprit's runs fail more often than its parent's, if both have runs and they differ.
fn breaks(found: &Finding, stored: &[&Row]) -> Option<bool> {
    let failure_rate = |revision: &RevisionInfo| {
        let rows = stored.iter().filter(|row| row.revision.id == revision.id && row.workload == found.workload);
        let failures: Vec<f64> = rows.flat_map(|row| &row.samples).map(|run| f64::from(!run.is_ok())).collect();
        crate::stats::mean(&failures)
    };
    let (before, after) = (failure_rate(&found.ends.older)?, failure_rate(&found.ends.newer)?);
    if before == after { None } else { Some(after > before) }
}

pub fn explanation(found: &Explanation, catalogue: &mut Catalogue<'_>) -> data::Explanation {
    let mut parts = explanation::sections(found);
    for part in &mut parts {
        for text in part.table.iter_mut().flatten().chain(&mut part.lines).chain([&mut part.patch]) {
            *text = scrub(text);
        }
    }
    data::Explanation {
        from: catalogue.commit(&found.sides.older),
        to: catalogue.commit(&found.sides.newer),
        cell: scrub(&found.workload),
        effect: format!("{} {}", found.metric, found.change.map(verdict::size).unwrap_or_default()),
        parts,
        flame: Flame::of(found),
    }
}

pub fn comparison(compared: &Compared, catalogue: &mut Catalogue<'_>) -> Option<Comparison> {
    let summary = Summary::of_stored(compared).ok()?;
    let (from, to) = (catalogue.commit(&summary.gravest.sides.older), catalogue.commit(&summary.gravest.sides.newer));
    let mut moves = Vec::new();
    for (cell, judged) in compared.cells.iter().zip(&compared.details) {
        for MetricChange { metric, medians, change } in &cell.differences {
            // Crashes say nothing of which way a figure went.
            let test = judged.tests.iter().find(|test| test.metric == *metric && !test.verdict.rests_on_crashes());
            let verdict = test.map(|test| verdict_word(test.verdict));
            let moved = Move {
                basis: change.map_or(Basis::Unlike, |change| Basis::Comparison { duels: change.duels, verdict }),
                role: if test.is_some() { Role::Test } else { Role::Minor },
                metric: catalogue.metric(&cell.workload, metric, catalogue.names.label(&judged.setups.newer)),
                from,
                to,
                before: medians.older,
                after: medians.newer,
                change: change.map_or(0.0, |change| change.size),
                interval: change.and_then(|change| change.interval),
            };
            let is_headline = std::ptr::eq(cell, summary.gravest) && *metric == cell.metric;
            let has_moved = test.is_some_and(|test| test.verdict.is_worse() || test.verdict.is_better());
            moves.push(((!is_headline, !has_moved, test.is_none(), by_importance(metric)), moved));
        }
    }
    moves.sort_by_key(|(rank, _)| *rank);
    let Pair { older, newer } = compared.details[0].setups.as_ref().map(Conditions::of);
    Some(Comparison {
        from,
        to,
        verdict: verdict_word(summary.gravest.verdict),
        headline: scrub(&summary.headline()),
        notes: summary.notes().map(|note| scrub(&note)).collect(),
        difference: difference(older, newer, None).unwrap_or_default(),
        moves: moves.into_iter().map(|(_, moved)| moved).collect(),
    })
}
