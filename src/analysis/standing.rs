//! The verdicts of a results folder that no newer one has replaced. Every report draws these.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;

use crate::record::bisection::Bisection;
use crate::record::change::MetricChange;
use crate::record::finding::{Finding, Open, Outcome, Reason};
use crate::record::verdict::Comparison;
use crate::record::{
    Conditions, InvocationId, Judged, Pair, Part, Row, Sample, Setup, Side, StoredComparison, comparable, percent,
};

/// What one `compare`, `check` or `explain` found.
pub struct Compared {
    pub time: Timestamp,
    pub is_check: bool,
    /// There is at least one.
    pub cells: Vec<Comparison>,
    /// One for each cell.
    pub details: Vec<Judged>,
    invocation: InvocationId,
}

/// The kind of command that added to a folder last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Newest {
    /// A sweep with its own searches, or an import.
    Sweep,
    /// It made so many of the last bisections.
    Bisect(usize),
    Comparison,
}

/// All that still stands.
pub struct Standing {
    /// The oldest comes first.
    pub bisections: Vec<Bisection>,
    /// The newest comes first.
    pub comparisons: Vec<Compared>,
    pub newest: Newest,
}

impl Standing {
    /// `bisections` are oldest first, each the latest on its range.
    pub fn of(bisections: &[&Bisection], mut cells: Vec<StoredComparison>, rows: &[Arc<Row>]) -> Self {
        cells.sort_by_key(|cell| Reverse(cell.time));
        let mut latest: Vec<StoredComparison> = Vec::new();
        for cell in cells {
            if !latest.iter().any(|later| replaces(later, &cell)) {
                latest.push(cell);
            }
        }
        latest.retain(|cell| !bisections.iter().any(|bisection| answers_anew(bisection, cell)));
        let amend =
            |(index, bisection): (usize, &&Bisection)| amended(bisection, &bisections[index + 1..], &latest, rows);
        let bisections: Vec<Bisection> = bisections.iter().enumerate().filter_map(amend).collect();
        let comparisons = by_command(latest);
        Self { newest: newest(&bisections, &comparisons, rows), bisections, comparisons }
    }

    pub fn bisections(&self) -> Vec<&Bisection> {
        self.bisections.iter().collect()
    }
}

/// Whether `later` judged what `earlier` was judged by, between the same sides in either order.
fn replaces(later: &StoredComparison, earlier: &StoredComparison) -> bool {
    let (new, old) = (&later.comparison, &earlier.comparison);
    let is_side = |own: Side, other: Side| {
        new.sides[own].is_same(&old.sides[other]) && later.judged.setups[own] == earlier.judged.setups[other]
    };
    let has_its_sides = Side::BOTH.into_iter().any(|a| is_side(a, Side::Older) && is_side(a.other(), Side::Newer));
    let has_its_metric = new.metric == old.metric || later.judged.tests.iter().any(|test| test.metric == old.metric);
    new.workload == old.workload && has_its_sides && has_its_metric
}

/// Whether both sides of `cell` did the work that `bisection` measured, on its machine.
fn is_same_work(bisection: &Bisection, cell: &StoredComparison) -> bool {
    let setups: Pair<&Setup> = cell.judged.setups.as_ref();
    Side::BOTH.into_iter().all(|side| {
        comparable(Conditions::of(&bisection.setup), Conditions::of(setups[side]), None)
            .holds_apart_from(&[Part::Container])
    })
}

/// Whether `bisection` has since measured the change that `cell` was judged by.
fn answers_anew(bisection: &Bisection, cell: &StoredComparison) -> bool {
    let Comparison { sides, workload, metric, verdict, .. } = &cell.comparison;
    let is_it = |found: &Finding| {
        found.is_between(sides.as_ref(), workload) && found.metric == *metric && found.change.is_some()
    };
    bisection.time > cell.time
        && !verdict.rests_on_crashes()
        && bisection.tests().flat_map(Finding::all).any(is_it)
        && is_same_work(bisection, cell)
}

/// `bisection` as `later` ones, newer comparisons and swept `rows` leave it, or `None` if they have settled all that it had to say.
fn amended(
    bisection: &Bisection,
    later: &[&Bisection],
    cells: &[StoredComparison],
    rows: &[Arc<Row>],
) -> Option<Bisection> {
    let newer = cells.iter().rev().filter(|cell| cell.time > bisection.time && is_same_work(bisection, cell));
    let newer: Vec<&Comparison> = newer.map(|cell| &cell.comparison).collect();
    let mut amend = |found: &mut Finding| {
        let has_untried = found.step().is_some_and(|step| !step.untried.is_empty());
        let is_searched = || later.iter().flat_map(|each| each.tests()).any(|test| settles(test, found));
        let is_of_ends_alone = has_untried || found.open().is_some_and(|open| open.reason == Reason::Thinned);
        if ((has_untried || found.open().is_some()) && is_searched())
            || (is_of_ends_alone && is_cut(found, bisection, rows))
        {
            found.outcome = Outcome::Measured;
        }
        for comparison in &newer {
            if found.is_between(comparison.sides.as_ref(), &comparison.workload) {
                comparison.differences.iter().for_each(|difference| take_figure(found, difference));
            }
        }
    };
    let mut standing = bisection.clone();
    standing.lead.change_each(&mut amend);
    standing.other_tests.iter_mut().for_each(|test| test.change_each(&mut amend));
    let is_settled = standing.tests().all(Finding::shows_nothing) && !bisection.tests().all(Finding::shows_nothing);
    (!is_settled).then_some(standing)
}

/// Whether a sweep has measured a revision inside `found`, in the setup of `bisection`. Its line then says more.
fn is_cut(found: &Finding, bisection: &Bisection, rows: &[Arc<Row>]) -> bool {
    let place = |position: u64| rows.partition_point(|row| row.revision.position < position);
    let inside = rows.get(place(found.ends.older.position + 1)..place(found.ends.newer.position)).unwrap_or_default();
    inside.iter().any(|row| {
        let verdict = comparable(Conditions::of(&bisection.setup), Conditions::of(&row.as_stored().setup), None);
        row.good_runs().any(Sample::is_swept)
            && row.workload == found.workload
            && verdict.holds_apart_from(&[Part::Container])
    })
}

/// Whether `test` has searched all of the range `open` again. Ends that merely agree say nothing of a part.
fn settles(test: &Finding, open: &Finding) -> bool {
    let covers = test.ends.as_ref().covers(open.ends.as_ref());
    let is_same_test = (&test.workload, &test.metric) == (&open.workload, &open.metric);
    is_same_test && (test.has_same_ends(open) || (covers && test.has_culprit()))
}

/// Gives `found` a newer figure for its ends. A culprit keeps its own against one that neither shows nor refutes it.
fn take_figure(found: &mut Finding, newer: &MetricChange) {
    if newer.metric != found.metric {
        let mut others = found.step_mut().into_iter().flat_map(|step| &mut step.other_metrics);
        if let Some(other) = others.find(|other| other.metric == newer.metric) {
            other.clone_from(newer);
        }
        return;
    }
    let Some((old, new)) = found.change.zip(newer.change) else { return };
    let Some([low, high]) = new.interval else { return };
    let shows_it = low * old.size > 0.0 && high * old.size > 0.0;
    if let Outcome::Culprit(step) = &mut found.outcome {
        if shows_it {
            step.levels = step.levels.and(Some(newer.medians));
        } else if (low..=high).contains(&old.size) {
            return;
        } else {
            let why = format!("a bisect found {} here, but a later comparison did not", percent(old.size));
            let remedy = "bisect again with --fresh";
            let open = Open::new(found.ends.as_ref(), step.commits.len(), Reason::Unconfirmed, &why, remedy);
            found.outcome = Outcome::Open(open.into());
        }
    }
    found.change = Some(new);
}

/// Puts `cells`, which are newest first, back together. Those of one command keep the order in which it judged them.
fn by_command(cells: Vec<StoredComparison>) -> Vec<Compared> {
    let mut commands: Vec<Compared> = Vec::new();
    for StoredComparison { time, invocation, is_check, comparison, judged } in cells {
        let is_its_own =
            |known: &&mut Compared| known.invocation == invocation && known.cells[0].sides == comparison.sides;
        match commands.iter_mut().find(is_its_own) {
            Some(known) => {
                known.cells.insert(0, comparison);
                known.details.insert(0, judged);
            }
            None => {
                commands.push(Compared { time, is_check, cells: vec![comparison], details: vec![judged], invocation })
            }
        }
    }
    commands
}

fn newest(bisections: &[Bisection], comparisons: &[Compared], rows: &[Arc<Row>]) -> Newest {
    let runs = || rows.iter().flat_map(|row| &row.samples);
    let swept = runs().filter(|run| run.is_swept()).max_by_key(|run| run.time);
    let (bisected, compared) = (bisections.last().map(|last| last.time), comparisons.first().map(|last| last.time));
    if compared > bisected && compared > swept.map(|run| run.time) {
        return Newest::Comparison;
    }
    let Some(last) = bisections.last() else { return Newest::Sweep };
    // The last run before a bisect's verdict is that of the command that gave it.
    let its_run = runs().filter(|run| run.time <= last.time).max_by_key(|run| run.time);
    if swept.is_some_and(|swept| swept.time > last.time || Some(swept.invocation) == its_run.map(|run| run.invocation))
    {
        return Newest::Sweep;
    }
    Newest::Bisect(bisections.iter().rev().take_while(|each| each.command == last.command).count())
}
