//! Reads the comparisons of formats 1 and 2 as today's. Those kept a verdict on each test at most,
//! so all other figures come from their duels.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde::Deserialize;

use super::results::Results;
use crate::record::change::{Change, MetricChange};
use crate::record::metric::{by_importance, log_change};
use crate::record::verdict::{Comparison, Crashes, PairVerdict};
use crate::record::{
    InvocationId, Judged, Pair, Pairing, Part, Purpose, RevisionInfo, Row, Sample, Setup, Side, StoredComparison,
    TestVerdict, comparable, gravest_of, tidy,
};
use crate::stats::{median, sorted};

/// With no verdict, a change is called worse or better only from this size, and from so many duels.
const LEAST_EFFECT: f64 = 0.05;
const FEWEST_DUELS: usize = 3;
/// A normal deviate strays this far from 0 once in a hundred times, and this far once in twenty.
const ONE_IN_A_HUNDRED: f64 = 2.58;
const ONE_IN_TWENTY: f64 = 1.96;

/// The verdict of `compare` or `check` on one test.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct OldVerdict {
    time: Timestamp,
    sides: Pair<RevisionInfo>,
    /// The digests of their setups.
    setups: Pair<String>,
    workload: String,
    metric: String,
    verdict: PairVerdict,
    min_effect: f64,
    is_check: bool,
    change: Option<Change>,
}

/// What a journal's older files hold of comparisons.
#[derive(Default)]
pub struct OldComparisons {
    pub verdicts: Vec<OldVerdict>,
    /// The commands that made duels.
    pub invocations: HashSet<InvocationId>,
}

/// Two rows, and the runs of each duel between them.
struct Duelled<'a> {
    rows: Pair<&'a Row>,
    duels: Vec<Pair<&'a Sample>>,
}

impl OldComparisons {
    pub fn upgraded(&self, results: &Results) -> Vec<StoredComparison> {
        if self.verdicts.is_empty() && self.invocations.is_empty() {
            return Vec::new();
        }
        let rows = results.oldest_first();
        let mut pairs = self.duelled(&Vec::from_iter(rows.iter().map(AsRef::as_ref)));
        let mut comparisons = Vec::new();
        for verdicts in self.latest_verdicts() {
            let duelled = pairs.extract_if(.., |pair| pair.in_roles_of(verdicts[0]).is_some());
            let latest = duelled.max_by_key(|pair| pair.last_run().time);
            let in_roles = latest.and_then(|pair| pair.in_roles_of(verdicts[0]));
            comparisons.push(with_verdicts(&verdicts, in_roles.as_ref(), results));
        }
        let of_bisects = invocations_of_bisects(&pairs, results);
        pairs.retain(|pair| pair.duels.iter().any(|runs| !of_bisects.contains(&runs.newer.invocation)));
        comparisons.extend(pairs.iter().filter_map(|pair| with_no_verdict(pair, results)));
        comparisons
    }

    /// For each cell of each pair, the latest verdict on each test, the very latest first.
    fn latest_verdicts(&self) -> Vec<Vec<&OldVerdict>> {
        let mut verdicts = Vec::from_iter(&self.verdicts);
        verdicts.sort_by_key(|verdict| std::cmp::Reverse(verdict.time));
        let mut cells: BTreeMap<_, Vec<&OldVerdict>> = BTreeMap::new();
        for each in verdicts {
            let own =
                cells.entry((each.sides.as_ref().map(|side| &side.id), &each.setups, &each.workload)).or_default();
            if own.iter().all(|later| later.metric != each.metric) {
                own.push(each);
            }
        }
        cells.into_values().collect()
    }

    /// The pairs among `rows`, each with its sides in the order of `rows`.
    fn duelled<'a>(&self, rows: &[&'a Row]) -> Vec<Duelled<'a>> {
        let mut first_runs: HashMap<_, (usize, &Sample)> = HashMap::default();
        let mut duels: BTreeMap<(Pair<usize>, Pairing), Vec<Pair<&Sample>>> = BTreeMap::new();
        for (index, row) in rows.iter().enumerate() {
            for run in row.samples.iter().filter(|run| self.invocations.contains(&run.invocation)) {
                let Purpose::Duel(duel) = run.purpose else { continue };
                let (first, older) = *first_runs.entry((duel, run.invocation, run.pairing)).or_insert((index, run));
                if first != index {
                    let indices = Pair { older: first, newer: index };
                    duels.entry((indices, run.pairing)).or_default().push(Pair { older, newer: run });
                }
            }
        }
        duels
            .into_iter()
            .map(|((indices, _), duels)| Duelled { rows: indices.map(|index| rows[index]), duels })
            .collect()
    }
}

/// A bisect also duels pairs that its evidence does not list, such as those of other cells.
fn invocations_of_bisects(pairs: &[Duelled<'_>], results: &Results) -> HashSet<InvocationId> {
    let tests = results.bisections().into_iter().flat_map(|each| each.tests());
    let evidence = Vec::from_iter(tests.flat_map(|test| test.pairs()));
    let bisected: HashSet<Pair<&str>> = evidence.iter().map(|pair| pair.ends.as_ref().map(String::as_str)).collect();
    let listed = pairs.iter().filter(|pair| bisected.contains(&pair.rows.map(|row| row.revision.short())));
    listed.flat_map(|pair| &pair.duels).map(|runs| runs.newer.invocation).collect()
}

impl<'a> Duelled<'a> {
    fn last_run(&self) -> &'a Sample {
        self.duels[self.duels.len() - 1].newer
    }

    /// The same duels with each side in the role that `verdict` gives it, if it is about them.
    fn in_roles_of(&self, verdict: &OldVerdict) -> Option<Self> {
        let is_side = |row: &Row, side: Side| {
            row.revision.id == verdict.sides[side].id
                && row.setup.digest() == verdict.setups[side]
                && row.workload == verdict.workload
        };
        let is_baseline =
            |side: &Side| is_side(self.rows[*side], Side::Older) && is_side(self.rows[side.other()], Side::Newer);
        let a = Side::BOTH.into_iter().find(is_baseline)?;
        Some(Self {
            rows: Pair { older: self.rows[a], newer: self.rows[a.other()] },
            duels: self.duels.iter().map(|runs| Pair { older: runs[a], newer: runs[a.other()] }).collect(),
        })
    }

    /// The figures of each duel that both sides finished.
    fn figures(&self, metric: &str) -> Vec<Pair<f64>> {
        let finished = self.duels.iter().filter(|runs| runs.older.is_ok() && runs.newer.is_ok());
        finished.filter_map(|runs| runs.map(|run| run.metrics.get(metric).copied()).transpose()).collect()
    }

    fn differences(&self) -> Vec<MetricChange> {
        self.rows.newer.metric_names().into_iter().filter_map(|metric| self.difference(metric)).collect()
    }

    fn difference(&self, metric: &str) -> Option<MetricChange> {
        let figures = self.figures(metric);
        let medians = Pair::from_fn(|side| median(&Vec::from_iter(figures.iter().map(|pair| pair[side]))));
        let logs = sorted(figures.iter().map(|pair| log_change(metric, pair.older, pair.newer)));
        let change = Change::from_logs(median(&logs)?, interval_of_median(&logs), logs.len(), 1.0);
        let Pair { older, newer } = self.rows.map(Row::conditions);
        let means_the_same = !comparable(older, newer, Some(metric)).differs_in(Part::Meaning);
        let medians = medians.transpose()?.map(tidy);
        Some(MetricChange { metric: metric.to_owned(), medians, change: means_the_same.then_some(change) })
    }

    /// Whether all of a few duels go one way, or more of many than a coin would show once in a hundred times.
    fn agree_on(&self, metric: &str) -> bool {
        let figures = self.figures(metric);
        let rises = figures.iter().filter(|pair| pair.newer > pair.older).count();
        let lead = rises.abs_diff(figures.iter().filter(|pair| pair.newer < pair.older).count());
        (lead == figures.len() && lead >= FEWEST_DUELS)
            || lead as f64 - 1.0 >= ONE_IN_A_HUNDRED * (figures.len() as f64).sqrt()
    }

    /// Its figures and crashes, with nothing decided.
    fn measured(&self) -> Comparison {
        let mut comparison = undecided(self.rows.map(|row| row.revision.clone()), &self.rows.newer.workload);
        comparison.differences = self.differences();
        for side in Side::BOTH {
            let failed = Vec::from_iter(self.duels.iter().map(|runs| runs[side]).filter(|run| !run.is_ok()));
            comparison.crashes[side] = Crashes { crashes: failed.len(), runs: self.duels.len() };
            let name = self.rows[side].revision.short();
            comparison.notes.extend(failed.last().map(|last| format!("{name} last crashed with {}", last.note)));
        }
        comparison
    }
}

/// The ranks that a sign test cannot rule out.
fn interval_of_median(sorted: &[f64]) -> [f64; 2] {
    let count = sorted.len();
    match ((count as f64 - ONE_IN_TWENTY * (count as f64).sqrt()) / 2.0) as usize {
        0 => [f64::NEG_INFINITY, f64::INFINITY],
        rank => [sorted[rank - 1], sorted[count - rank]],
    }
}

fn undecided(sides: Pair<RevisionInfo>, workload: &str) -> Comparison {
    Comparison {
        workload: workload.to_owned(),
        metric: String::new(),
        verdict: PairVerdict::Stopped,
        why: Some("the stored runs settle nothing".into()),
        sides,
        min_effect: LEAST_EFFECT,
        differences: Vec::new(),
        crashes: Pair::default(),
        notes: Vec::new(),
    }
}

/// Lets the gravest of `tests` stand for the cell.
fn conclude(comparison: &mut Comparison, tests: &[TestVerdict], better_is_news: bool) {
    let change = |test: &TestVerdict| comparison.differences.iter().find(|each| each.metric == test.metric)?.change;
    if let Some(gravest) = gravest_of(tests.iter().map(|test| (test.verdict, change(test))), better_is_news) {
        let TestVerdict { metric, verdict, min_effect, .. } = tests[gravest].clone();
        (comparison.metric, comparison.verdict, comparison.min_effect) = (metric, verdict, min_effect);
        comparison.why.take_if(|_| !verdict.is_undecided());
    }
}

fn with_verdicts(verdicts: &[&OldVerdict], duelled: Option<&Duelled<'_>>, results: &Results) -> StoredComparison {
    let OldVerdict { time, sides, workload, is_check, .. } = verdicts[0];
    let mut comparison = duelled.map_or_else(|| undecided(sides.clone(), workload), Duelled::measured);
    let mut tests = Vec::new();
    for OldVerdict { metric, verdict, min_effect, change, .. } in verdicts {
        if let Some(own) = comparison.differences.iter_mut().find(|each| each.metric == *metric) {
            own.change = *change;
        }
        let is_higher_better = results.metric(workload, metric).higher_is_better;
        tests.push(TestVerdict {
            metric: metric.clone(),
            is_higher_better,
            verdict: *verdict,
            min_effect: *min_effect,
        });
    }
    conclude(&mut comparison, &tests, !is_check);
    let setups = duelled.map_or(Pair::<Setup>::default(), |duelled| duelled.rows.map(|row| row.setup.clone()));
    StoredComparison {
        time: *time,
        invocation: duelled.map(|duelled| duelled.last_run().invocation).unwrap_or_default(),
        is_check: *is_check,
        comparison,
        judged: Judged { tests, setups, ..Judged::default() },
    }
}

fn with_no_verdict(duelled: &Duelled<'_>, results: &Results) -> Option<StoredComparison> {
    let mut comparison = duelled.measured();
    comparison.metric = comparison.differences.iter().map(|each| by_importance(&each.metric)).min()?.1.to_owned();
    let mut tests = Vec::new();
    for MetricChange { metric, change, .. } in &comparison.differences {
        let Some(change) = change.filter(|change| change.size.abs() >= LEAST_EFFECT) else { continue };
        if duelled.agree_on(metric) {
            let is_higher_better = results.metric(&comparison.workload, metric).higher_is_better;
            let verdict =
                if is_higher_better == (change.size > 0.0) { PairVerdict::Better } else { PairVerdict::Worse };
            tests.push(TestVerdict { metric: metric.clone(), is_higher_better, verdict, min_effect: LEAST_EFFECT });
        }
    }
    // A change in the most telling metric outweighs one in any other.
    tests.sort_by(|a, b| by_importance(&a.metric).cmp(&by_importance(&b.metric)));
    conclude(&mut comparison, &tests[..tests.len().min(1)], true);
    comparison.notes.push(
        "no verdict was stored with these runs, so the older commit is taken as the baseline, \
         and a change counts only where the pairs of runs agree"
            .into(),
    );
    let judged = Judged { tests, setups: duelled.rows.map(|row| row.setup.clone()), ..Judged::default() };
    let last = duelled.last_run();
    Some(StoredComparison { time: last.time, invocation: last.invocation, is_check: false, comparison, judged })
}
