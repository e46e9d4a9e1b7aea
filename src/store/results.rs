//! The journal's runs in memory, pooled into rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::line::Line;
use super::old_comparisons::OldComparisons;
use super::unfinished::Unfinished;
use crate::analysis::{MachineNames, Standing, Track};
use crate::record::bisection::Bisection;
use crate::record::explanation::Explanation;
use crate::record::finding::Finding;
use crate::record::metric::{FAILURE, Metric};
use crate::record::testimony::Testimony;
use crate::record::{RevisionInfo, RevisionKind, Row, Run, Sample, Setup, Shard, StoredComparison, Swept};
use crate::system::git::{build_number_in, tag_number};

/// The revision's id, a prebuilt program's fingerprint, the cell's name and the setup.
type RowKey = (String, String, String, Setup);

/// All that a journal holds.
#[derive(Default)]
pub struct Results {
    rows: Vec<Arc<Row>>,
    by_key: HashMap<RowKey, usize>,
    /// The rows in which each program was really run.
    by_artifact: HashMap<String, Vec<usize>>,
    shards: BTreeSet<Shard>,
    run_count: usize,
    bisections: Vec<Bisection>,
    comparisons: Vec<StoredComparison>,
    old_comparisons: OldComparisons,
    explanations: Vec<Explanation>,
    origin: Option<String>,
    build_numbers: HashMap<String, u64>,
    metrics: HashMap<(String, String), Metric>,
    pub swept: Vec<Swept>,
    unfinished: Vec<Unfinished>,
    testimonies: Vec<Testimony>,
}

fn key(revision: &RevisionInfo, workload: &str, setup: &Setup) -> RowKey {
    let fingerprint = match &revision.kind {
        RevisionKind::Prebuilt { fingerprint } => fingerprint.clone(),
        _ => String::new(),
    };
    (revision.id.clone(), fingerprint, workload.to_owned(), setup.clone())
}

/// Adds `sample` to `row`, and says whether it was new. A journal file that was copied repeats its runs.
fn add_to_row(row: &mut Row, sample: Sample) -> bool {
    let holds = |runs: &[Sample]| {
        let same_time = &runs[runs.partition_point(|run| run.time < sample.time)..];
        same_time.iter().take_while(|run| run.time == sample.time).any(|run| *run == sample)
    };
    if holds(&row.samples) || holds(&row.side_runs) {
        return false;
    }
    // Files are read in any order, so a run may come after the fresh one that supersedes it.
    let later_runs = &row.samples[row.samples.partition_point(|run| run.time <= sample.time)..];
    if !sample.counts_in_row() || later_runs.iter().any(|later| later.supersedes(&sample)) {
        insert_by_time(&mut row.side_runs, sample);
        return true;
    }
    if sample.is_fresh {
        for superseded in row.samples.extract_if(.., |earlier| sample.supersedes(earlier)) {
            insert_by_time(&mut row.side_runs, superseded);
        }
    }
    insert_by_time(&mut row.samples, sample);
    true
}

fn insert_by_time(runs: &mut Vec<Sample>, sample: Sample) {
    // Most rows of a long history hold a single run.
    if runs.is_empty() {
        runs.reserve_exact(1);
    }
    runs.insert(runs.partition_point(|earlier| earlier.time <= sample.time), sample);
}

impl Results {
    pub fn add(&mut self, line: Line) {
        match line {
            Line::Run(run) => self.add_run(*run),
            Line::Bisection(bisection) => {
                self.build_numbers.extend(bisection.build_numbers.clone());
                self.bisections.push(*bisection);
            }
            Line::BuildNumbers(numbers) => self.build_numbers.extend(numbers),
            Line::Finding(flat) => self.bisections.push(flat.upgraded()),
            Line::Explanation(explanation) => self.explanations.push(*explanation),
            Line::Comparison(comparison) => self.comparisons.push(*comparison),
            Line::Verdict(verdict) => self.old_comparisons.verdicts.push(*verdict),
            Line::OldDuel(invocation) => _ = self.old_comparisons.invocations.insert(invocation),
            Line::Origin(address) => self.origin = Some(address),
            Line::Metric { workload, metric } => _ = self.metrics.insert((workload, metric.name.clone()), metric),
            Line::Swept(swept) => self.swept.push(*swept),
            Line::Unfinished(unfinished) => self.unfinished.push(unfinished),
            Line::Testimony(testimony) => self.testimonies.push(*testimony),
            Line::LlamatrackJournal(_) => {}
        }
    }

    /// The latest verdict on each range and test, oldest first.
    pub fn bisections(&self) -> Vec<&Bisection> {
        let mut bisections: Vec<&Bisection> = self.bisections.iter().collect();
        bisections.sort_by_key(|bisection| std::cmp::Reverse(bisection.time));
        let (mut answered, mut asked) = (HashSet::default(), HashSet::default());
        bisections.retain(|bisection| {
            let is_latest = !answered.contains(&bisection.lead.question());
            answered.extend(bisection.tests().map(Finding::question));
            // Failing is a test only while the newer end fails, so the same command has answered it without one.
            let [older, newer, workload, metric] = bisection.lead.question();
            let is_first_of_its_command = asked.insert([older, newer, workload, &bisection.command]);
            is_latest && (is_first_of_its_command || metric != FAILURE)
        });
        bisections.reverse();
        bisections
    }

    pub fn testimony(&self, question: &str) -> Option<&Testimony> {
        self.testimonies.iter().find(|testimony| testimony.question == question)
    }

    /// The latest explanation of each change, newest first.
    pub fn explanations(&self) -> Vec<&Explanation> {
        let mut explanations: Vec<&Explanation> = self.explanations.iter().collect();
        explanations.sort_by_key(|explanation| std::cmp::Reverse(explanation.time));
        let mut seen = HashSet::default();
        explanations
            .retain(|each| seen.insert((&each.sides.older.id, &each.sides.newer.id, &each.workload, &each.metric)));
        explanations
    }

    /// The latest explanation of each culprit of `bisection` that has one.
    pub fn explanations_of(&self, bisection: &Bisection) -> Vec<Explanation> {
        let of_culprit = |(culprit, _)| {
            let own = self.explanations.iter().filter(|each| each.is_of(culprit, bisection));
            own.max_by_key(|each| each.time)
        };
        bisection.culprits().into_iter().filter_map(of_culprit).cloned().collect()
    }

    /// Each cell of each comparison, in no order.
    pub fn comparisons(&self) -> Vec<StoredComparison> {
        [self.old_comparisons.upgraded(self), self.comparisons.clone()].concat()
    }

    /// Checked again, since the page makes links of it and anyone may have written the journal.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref().filter(|address| address.starts_with("https://") || address.starts_with("http://"))
    }

    fn add_run(&mut self, run: Run) {
        let Run { revision, workload, setup, quirks, sample } = run;
        let index = *self.by_key.entry(key(&revision, &workload, &setup)).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.shards.extend(setup.shard.clone());
            self.rows.push(Arc::new(Row::new(revision, workload, setup, quirks)));
        } else if sample.is_ok() {
            Arc::make_mut(&mut self.rows[index]).quirks = quirks;
        }
        if let (Some(artifact), None) = (&sample.artifact, &sample.same_as) {
            let rows = self.by_artifact.entry(artifact.clone()).or_default();
            if rows.last() != Some(&index) && !rows.contains(&index) {
                rows.push(index);
            }
        }
        self.run_count += usize::from(add_to_row(Arc::make_mut(&mut self.rows[index]), sample));
    }

    pub fn metric(&self, workload: &str, name: &str) -> Metric {
        self.metrics.get(&(workload.to_owned(), name.to_owned())).cloned().unwrap_or_else(|| Metric::named(name))
    }

    /// What is known of the calls that left `question` open.
    pub fn unfinished(&self, question: &str) -> Option<&Unfinished> {
        self.unfinished.iter().filter(|each| each.question == question).max_by_key(|each| each.time)
    }

    /// Each metric that has a unit or a direction of its own, with its cell.
    pub fn defined_metrics(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.metrics.iter().map(|((workload, _), metric)| (workload.as_str(), metric))
    }

    pub fn build_number(&self, revision: &RevisionInfo) -> Option<u64> {
        let in_name = if revision.is_prebuilt() { build_number_in } else { tag_number };
        self.build_numbers.get(&revision.id).copied().or_else(|| in_name(&revision.id))
    }

    /// The ids of the commits that have a row, and no build number yet.
    pub fn without_build_number(&self) -> HashSet<&str> {
        let lacking = self.rows.iter().filter(|row| self.build_number(&row.revision).is_none());
        lacking.map(|row| row.revision.id.as_str()).collect()
    }

    /// Lends `read` each machine's track, with the verdicts that still stand.
    pub fn with_tracks<T>(&self, read: impl FnOnce(&MachineNames, &[Track<'_>]) -> T) -> T {
        let stored = self.oldest_first();
        let standing = Standing::of(&self.bisections(), self.comparisons(), &stored);
        let names = MachineNames::of(&stored);
        read(&names, &Track::all(&names, &stored, &standing.bisections()))
    }

    /// The swept lines of all machines, one after the other.
    pub fn lines(&self) -> Vec<Arc<Row>> {
        self.with_tracks(|_, tracks| tracks.iter().flat_map(|track| track.line.iter().cloned()).collect())
    }

    /// The part of the swept line that stands for a sweep's `own` rows, which are oldest first.
    /// Another sweep may have measured revisions between them.
    pub fn line_of(&self, own: &[Arc<Row>]) -> Vec<Arc<Row>> {
        let setups: HashSet<_> = own.iter().map(|row| (&row.workload, &row.setup)).collect();
        let position = |row: Option<&Arc<Row>>| row.map_or(0, |row| row.revision.position);
        let span = position(own.first())..=position(own.last());
        let mut line = self.lines();
        let is_own = |row: &Row| setups.contains(&(&row.workload, &row.as_stored().setup));
        let scales: HashSet<_> =
            line.iter().filter(|row| is_own(row)).map(|row| (row.workload.clone(), row.setup.clone())).collect();
        line.retain(|row| {
            span.contains(&row.revision.position) && scales.contains(&(row.workload.clone(), row.setup.clone()))
        });
        line
    }

    pub fn run_count(&self) -> usize {
        self.run_count
    }

    /// For each sharded sweep, its range and count, and the shards that are absent or unfinished.
    pub fn missing_shards(&self) -> BTreeMap<(&str, u32), BTreeSet<u32>> {
        Shard::missing(self.shards.iter(), &self.swept)
    }

    /// The newest commit up to which a sweep of any of `workloads` is whole, on `machine` or on any.
    pub fn last_swept(&self, workloads: &BTreeSet<String>, machine: Option<&str>) -> Option<&RevisionInfo> {
        let missing = self.missing_shards();
        let is_whole = |swept: &&Swept| {
            swept.shard.as_ref().is_none_or(|shard| !missing.contains_key(&(&shard.range, shard.count)))
        };
        let ours = self.swept.iter().filter(|swept| swept.is_of(machine) && !swept.workloads.is_disjoint(workloads));
        ours.filter(is_whole).map(|swept| &swept.to).max_by_key(|commit| commit.position)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The row, if it has a run that counts.
    pub fn row(&self, revision: &RevisionInfo, workload: &str, setup: &Setup) -> Option<&Arc<Row>> {
        self.row_with_side_runs(revision, workload, setup).filter(|row| !row.samples.is_empty())
    }

    /// The row, even if it holds only warm-ups or runs in other layouts.
    pub fn row_with_side_runs(&self, revision: &RevisionInfo, workload: &str, setup: &Setup) -> Option<&Arc<Row>> {
        self.by_key.get(&key(revision, workload, setup)).map(|index| &self.rows[*index])
    }

    /// The rows in which the program with this digest was run.
    pub fn rows_with_artifact(&self, artifact: &str) -> impl Iterator<Item = &Row> {
        self.by_artifact.get(artifact).into_iter().flatten().map(|index| &*self.rows[*index])
    }

    /// The rows that have a run that counts, apart from those that only served a search.
    pub fn oldest_first(&self) -> Vec<Arc<Row>> {
        let is_shown = |row: &&Arc<Row>| !row.samples.is_empty() && !row.revision.is_part() && !row.setup.run.is_aside;
        oldest_first(self.rows.iter().filter(is_shown).cloned().collect())
    }
}

/// Where a revision has two rows, the setup that began or ends earlier comes first.
pub fn oldest_first(rows: Vec<Arc<Row>>) -> Vec<Arc<Row>> {
    let mut spans: HashMap<&Setup, (u64, u64)> = HashMap::default();
    for row in &rows {
        let position = row.revision.position;
        let (first, last) = spans.entry(&row.setup).or_insert((position, position));
        (*first, *last) = (position.min(*first), position.max(*last));
    }
    let mut sorted = Vec::from_iter(&rows);
    sorted.sort_by_cached_key(|row| {
        let Row { revision, workload, setup, .. } = &***row;
        let settings = (spans[setup], setup.container, setup.text(), &setup.shard, setup.digest());
        (revision.position, revision.date, &revision.id, workload, settings)
    });
    sorted.into_iter().cloned().collect()
}
