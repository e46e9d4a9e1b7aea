//! Puts what a search found, which is all indices and logarithms, into revisions and words.

use super::ends;
use crate::engine::{Engine, StepExecutor, Subject};
use crate::history::History;
use crate::llama::log_changes;
use crate::record::change::{Change, PairChange};
use crate::record::finding::{Finding, Open, Outcome, Reason, Step};
use crate::record::metric::Metric;
use crate::record::{Pair, Part, counted};
use crate::search::{self, Estimate, OpenRange, OpenReason, SearchResult, Span};

pub fn change(estimate: Estimate, metric: &Metric) -> Change {
    let interval = estimate.interval();
    Change::from_logs(estimate.size, [interval.low, interval.high], estimate.duels, metric.sign())
}

/// A finding on all of `subjects`.
pub fn finding(subjects: &[Subject], metric: &Metric, outcome: Outcome) -> Finding {
    Finding::new(Pair::ends_of(subjects).map(Subject::info), &subjects[0].cell.name, &metric.name, outcome)
}

/// All of `subjects`, left open.
pub fn left_open(subjects: &[Subject], metric: &Metric, reason: Reason, why: &str, remedy: &str) -> Finding {
    let open = Open::new(Pair::ends_of(subjects).map(Subject::info), subjects.len() - 1, reason, why, remedy);
    finding(subjects, metric, Outcome::Open(open.into()))
}

/// One search that `executor` has carried out. Its culprits come first inside it, in their order.
pub fn searched(executor: &StepExecutor<'_, '_>, history: &dyn History, result: &SearchResult) -> Finding {
    let metric = &executor.criteria.metric;
    let pairs = result.pairs.iter().map(|(span, estimate)| pair_change(executor, *span, *estimate)).collect();
    let outcome = if result.identical { Outcome::Identical } else { Outcome::Searched { pairs } };
    let mut whole = finding(executor.subjects, metric, outcome);
    whole.change = result.ends.map(|estimate| change(estimate, metric));
    whole.inside.extend(result.culprits.iter().map(|found| culprit(executor, history, found)));
    whole.inside.extend(result.open.iter().map(|open| open_range(executor, open, result)));
    whole
}

fn ends_of(subjects: &[Subject], span: Span) -> Pair<&Subject> {
    Pair { older: &subjects[span.good], newer: &subjects[span.bad] }
}

fn pair_change(executor: &StepExecutor<'_, '_>, span: Span, estimate: Estimate) -> PairChange {
    let ends = ends_of(executor.subjects, span).map(|end| end.info().short().to_owned());
    PairChange { ends, change: change(estimate, &executor.criteria.metric) }
}

fn culprit(executor: &StepExecutor<'_, '_>, history: &dyn History, found: &search::Culprit) -> Finding {
    let (subjects, metric) = (executor.subjects, &executor.criteria.metric);
    let sides = ends_of(subjects, found.gap);
    let suspects = found.gap.good + 1..=found.gap.bad;
    let mut notes = troubles(executor, found.gap);
    if let Some(Pair { older, newer }) = found.trials {
        notes.push(format!(
            "it failed in {} of {} runs, and its parent in {} of {}",
            newer.failures, newer.runs, older.failures, older.runs
        ));
    }
    if !found.untried.is_empty() {
        let names: Vec<&str> = found.untried.iter().map(|index| subjects[*index].info().short()).collect();
        notes.push(match names[..] {
            [first, _, _, .., last] => format!("{} of them, from {first} to {last}, were not tried", names.len()),
            _ => format!("these were not tried: {}", names.join(", ")),
        });
    }
    for difference in sides.older.comparable_with(sides.newer, &metric.name).differences() {
        if difference.part == Part::Container {
            notes.push(format!("it also changes the model's {difference}"));
        }
    }
    let is_patched = sides.map(|side| side.cell.planner.patched(&side.revision.source).is_some());
    if is_patched.older != is_patched.newer {
        notes.push("--patch applies on only one side of this step, so the patch itself may be its cause".into());
    }
    let mut step = Step {
        commits: subjects[suspects].iter().map(|subject| subject.info().clone()).collect(),
        untried: found.untried.iter().map(|index| subjects[*index].info().id.clone()).collect(),
        touched: history.touched(sides.map(Subject::info)),
        labels: executor.duels(found.duelled).first().map(|runs| runs.newer.labels.clone()).unwrap_or_default(),
        is_worse: match found.trials {
            Some(trials) => Some(trials.newer.rate() > trials.older.rate()),
            None => found.estimate.map(|estimate| estimate.size > 0.0),
        },
        log_lines: log_differences(executor.engine, ends_of(subjects, found.duelled)),
        ..Step::default()
    };
    step.set_metrics(&metric.name, executor.differences(found.duelled));
    let culprit = finding(&subjects[found.gap.good..=found.gap.bad], metric, Outcome::Culprit(step.into()));
    Finding { change: found.estimate.map(|estimate| change(estimate, metric)), notes, ..culprit }
}

/// Why the suspects of `gap` could not be measured, with one sentence for all that share a cause.
fn troubles(executor: &StepExecutor<'_, '_>, gap: Span) -> Vec<String> {
    let mut groups: Vec<(usize, Vec<&str>)> = Vec::new();
    for (index, _) in executor.troubles.range(gap.good + 1..=gap.bad) {
        let name = executor.subjects[*index].info().short();
        match groups.iter_mut().find(|(first, _)| executor.cause(*first) == executor.cause(*index)) {
            Some((_, names)) => names.push(name),
            None => groups.push((*index, vec![name])),
        }
    }
    let sentence = |(index, names): (usize, Vec<&str>)| {
        let who = match names[..] {
            [first, _, .., last] => format!("{} tried from {first} to {last}", counted(names.len(), "revision")),
            _ => names.join(" and "),
        };
        format!("{who}: {}", executor.trouble(index))
    };
    groups.into_iter().map(sentence).collect()
}

fn open_range(executor: &StepExecutor<'_, '_>, open: &OpenRange, result: &SearchResult) -> Finding {
    let name = |index: usize| executor.subjects[index].info().short();
    let subjects = &executor.subjects[open.range.good..=open.range.bad];
    let left_open = |reason: Reason, why: &str, remedy: &str| {
        Open::new(Pair::ends_of(subjects).map(Subject::info), open.range.suspects(), reason, why, remedy)
    };
    let stop = executor.engine.stop();
    let mut described = match open.reason {
        OpenReason::Stopped => left_open(Reason::Stopped, stop.why, stop.remedy),
        OpenReason::Unchecked => left_open(
            Reason::Stopped,
            &format!("{} before it was known whether these two differ", stop.why),
            stop.remedy,
        ),
        OpenReason::BrokenEnd(end) => left_open(
            Reason::BrokenEnd,
            &format!("{} cannot be measured: {}", name(end), executor.trouble(end)),
            ends::remedy(executor, end),
        ),
        OpenReason::BothEndsFail => left_open(
            Reason::BrokenEnd,
            &format!("both ends fail; the older one with {}", executor.trouble(open.range.good)),
            "give a --good that works",
        ),
        OpenReason::Rounding(gap) => left_open(
            Reason::Unconfirmed,
            &format!(
                "{} differs from {} by one in the last printed digit, which the smallest change can do",
                name(gap.bad),
                name(gap.good)
            ),
            "print the figure with more digits",
        ),
        OpenReason::Slope => left_open(
            Reason::Slope,
            "the change is a slope: it is spread over several commits, and none makes a step of its own",
            "see its shape with `sweep`, or lower --min-effect to name the small steps",
        ),
        OpenReason::Unconfirmed => left_open(
            Reason::Unconfirmed,
            "the ends differ, but no one commit's step held up when it was measured again",
            "try on a quieter machine or with longer runs, or lower --min-effect if it may be several small steps",
        ),
        OpenReason::Layout(gap) => left_open(
            Reason::Layout,
            &format!(
                "the likeliest step is to {} from {}, but builds can differ by as much \
                 only through where the code lies in memory",
                name(gap.bad),
                name(gap.good)
            ),
            "use a workload on which the change is larger, or `compare` the two under another compiler",
        ),
    };
    for (span, estimate) in &result.pairs {
        if open.range.good <= span.good && span.bad <= open.range.bad && estimate.duels >= 2 {
            described.parts.push(pair_change(executor, *span, *estimate));
        }
    }
    finding(subjects, &executor.criteria.metric, Outcome::Open(described.into()))
}

/// The lines that only one side's run printed.
fn log_differences(engine: &Engine<'_>, sides: Pair<&Subject>) -> Pair<Vec<String>> {
    sides.map(|subject| engine.printed(subject)).transpose().map(log_changes::lines).unwrap_or_default()
}
