//! The journal's runs in memory, pooled into rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::journal::Line;
use crate::record::metric::Metric;
use crate::record::verdict::{Bisection, Finding};
use crate::record::{Commit, Row, Run, Sample, Setup, Shard, Swept};

type RowKey = (String, String, String, Arc<Setup>);

#[derive(Default)]
pub struct Results {
    rows: Vec<Row>,
    by_key: HashMap<RowKey, usize>,
    /// The rows in which each program was really run.
    by_code: HashMap<String, Vec<usize>>,
    setups: HashSet<Arc<Setup>>,
    findings: Vec<Finding>,
    origin: Option<String>,
    metrics: HashMap<(String, String), Metric>,
    pub swept: Vec<Swept>,
}

fn key(commit: &Commit, workload: &str, setup: &Arc<Setup>) -> RowKey {
    (commit.id.clone(), commit.fingerprint.clone(), workload.to_owned(), setup.clone())
}

impl Results {
    pub fn add(&mut self, line: Line) {
        match line {
            Line::Run(run) => self.add_run(*run),
            Line::Finding(finding) => self.findings.push(*finding),
            Line::Origin(address) => self.origin = Some(address),
            Line::Metric { workload, metric } => _ = self.metrics.insert((workload, metric.name.clone()), metric),
            Line::Swept(swept) => self.swept.push(*swept),
            Line::LlamatrackJournal(_) => {}
        }
    }

    /// The latest answer to each question, oldest first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings: Vec<&Finding> = self.findings.iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.time));
        let mut asked = HashSet::default();
        findings.retain(|finding| {
            let Bisection { good, bad, metric, .. } = &finding.bisection;
            asked.insert((good, bad, metric, &finding.workload, &finding.setup.arguments, &finding.command))
        });
        findings.reverse();
        findings
    }

    /// Checked again, since the page makes links of it and anyone may have written the journal.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref().filter(|address| address.starts_with("https://"))
    }

    fn add_run(&mut self, run: Run) {
        let Run { commit, workload, setup, quirks, sample } = run;
        // Thousands of rows share a few setups.
        let setup = self.setups.get(&setup).cloned().unwrap_or(setup);
        self.setups.insert(setup.clone());
        let index = *self.by_key.entry(key(&commit, &workload, &setup)).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(Row { commit, workload, setup, quirks, samples: Vec::with_capacity(1), tie: None });
        } else if sample.is_ok() {
            self.rows[index].quirks = quirks;
        }
        if let (Some(code), None) = (&sample.code, &sample.same_as) {
            let rows = self.by_code.entry(code.clone()).or_default();
            rows.extend((!rows.contains(&index)).then_some(index));
        }
        let samples = &mut self.rows[index].samples;
        let place = samples.partition_point(|earlier| earlier.time <= sample.time);
        // A journal file that was copied under another name repeats its runs.
        if !samples[..place]
            .iter()
            .rev()
            .take_while(|earlier| earlier.time == sample.time)
            .any(|earlier| *earlier == sample)
        {
            samples.insert(place, sample);
        }
    }

    pub fn metric(&self, workload: &str, name: &str) -> Metric {
        self.metrics.get(&(workload.to_owned(), name.to_owned())).cloned().unwrap_or_else(|| Metric::named(name))
    }

    pub fn run_count(&self) -> usize {
        self.rows.iter().map(|row| row.samples.len()).sum()
    }

    /// For each sharded sweep, its range and count, and the shards that are absent or unfinished.
    pub fn missing_shards(&self) -> BTreeMap<(&str, u32), BTreeSet<u32>> {
        Shard::missing(self.setups.iter().filter_map(|setup| setup.shard.as_ref()), &self.swept)
    }

    /// The newest commit up to which a sweep of any of `workloads` is whole.
    pub fn last_swept(&self, workloads: &BTreeSet<String>) -> Option<&Commit> {
        let missing = self.missing_shards();
        let is_whole = |swept: &&Swept| {
            swept.shard.as_ref().is_none_or(|shard| !missing.contains_key(&(&shard.range, shard.count)))
        };
        let ours = self.swept.iter().filter(|swept| !swept.workloads.is_disjoint(workloads));
        ours.filter(is_whole).map(|swept| &swept.to).max_by_key(|commit| commit.position)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn row(&self, commit: &Commit, workload: &str, setup: &Arc<Setup>) -> Option<&Row> {
        self.by_key.get(&key(commit, workload, setup)).map(|index| &self.rows[*index])
    }

    /// The rows in which a program with this code was run.
    pub fn rows_with_code(&self, code: &str) -> impl Iterator<Item = &Row> {
        self.by_code.get(code).into_iter().flatten().map(|index| &self.rows[*index])
    }

    pub fn oldest_first(&self) -> Vec<&Row> {
        oldest_first(self.rows.iter().collect())
    }
}

/// Where a commit has two rows, the setup that began or ends earlier comes first.
pub fn oldest_first(mut rows: Vec<&Row>) -> Vec<&Row> {
    let mut spans: HashMap<&Setup, (u64, u64)> = HashMap::default();
    for row in &rows {
        let position = row.commit.position;
        let (first, last) = spans.entry(&row.setup).or_insert((position, position));
        (*first, *last) = (position.min(*first), position.max(*last));
    }
    rows.sort_by_cached_key(|row| {
        (row.commit.position, row.commit.date, &row.commit.id, &row.workload, spans[&*row.setup], &row.setup)
    });
    rows
}

/// The duels that two rows fought and both finished, in order.
pub fn duels<'a>(older: &'a Row, newer: &'a Row) -> Vec<[&'a Sample; 2]> {
    let of_newer: HashMap<&str, &Sample> =
        newer.good_runs().filter_map(|run| Some((run.duel.as_deref()?, run))).collect();
    older.good_runs().filter_map(|run| Some([run, *of_newer.get(run.duel.as_deref()?)?])).collect()
}
