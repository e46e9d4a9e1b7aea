//! Finds the pairs of rows that were run against each other, as `compare` and `check` do.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::record::bisection::Bisection;
use crate::record::{InvocationId, Pair, Pairing, Part, Purpose, Row, Sample, comparable, tidy};
use crate::stats::median;

/// Two rows, and the runs of each duel between them that both sides finished.
pub struct Duelled<'a> {
    pub rows: Pair<&'a Row>,
    duels: Vec<Pair<&'a Sample>>,
}

/// What the duels of a pair gave for one metric.
pub struct DuelledFigures<'a> {
    pub metric: &'a str,
    pub medians: Pair<f64>,
    pub duels: usize,
    /// The number of duels in which the newer side had the higher figure.
    pub rises: usize,
    /// The number of duels in which it had the lower one.
    pub falls: usize,
}

impl DuelledFigures<'_> {
    /// The change as a share of the older median's size. From 0 only its sign means anything.
    pub fn change(&self) -> f64 {
        let Pair { older, newer } = self.medians;
        if older == 0.0 { newer } else { (newer - older) / older.abs() }
    }
}

impl<'a> Duelled<'a> {
    /// One for each metric that means the same on both sides.
    pub fn figures(&self) -> Vec<DuelledFigures<'a>> {
        let names: BTreeSet<&str> = self.rows.newer.metric_names();
        names.into_iter().filter_map(|metric| self.figures_of(metric)).collect()
    }

    fn figures_of(&self, metric: &'a str) -> Option<DuelledFigures<'a>> {
        let Pair { older, newer } = self.rows.map(Row::conditions);
        if comparable(older, newer, Some(metric)).differs_in(Part::Meaning) {
            return None;
        }
        let of_duel = |runs: &Pair<&Sample>| {
            Some(Pair { older: *runs.older.metrics.get(metric)?, newer: *runs.newer.metrics.get(metric)? })
        };
        let figures: Vec<Pair<f64>> = self.duels.iter().filter_map(of_duel).collect();
        let older = median(&Vec::from_iter(figures.iter().map(|pair| pair.older)))?;
        let newer = median(&Vec::from_iter(figures.iter().map(|pair| pair.newer)))?;
        Some(DuelledFigures {
            metric,
            medians: Pair { older, newer }.map(tidy),
            duels: figures.len(),
            rises: figures.iter().filter(|pair| pair.newer > pair.older).count(),
            falls: figures.iter().filter(|pair| pair.newer < pair.older).count(),
        })
    }
}

/// The pairs among `rows`, which are oldest first, that none of `bisections` accounts for. The latest comes first.
pub fn duelled_outside<'a>(rows: &[&'a Row], bisections: &[&Bisection]) -> Vec<Duelled<'a>> {
    let evidence = Vec::from_iter(bisections.iter().flat_map(|each| each.tests()).flat_map(|test| test.pairs()));
    let bisected: HashSet<Pair<&str>> = evidence.iter().map(|pair| pair.ends.as_ref().map(String::as_str)).collect();
    let mut pairs = duelled(rows);

    // A bisect also duels pairs that its evidence does not list, such as those of other cells.
    let mut of_bisects: HashSet<InvocationId> = HashSet::default();
    for pair in pairs.iter().filter(|pair| bisected.contains(&pair.rows.map(|row| row.revision.short()))) {
        of_bisects.extend(pair.duels.iter().map(|runs| runs.newer.invocation));
    }
    pairs.retain(|pair| pair.duels.iter().any(|runs| !of_bisects.contains(&runs.newer.invocation)));
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.duels.iter().map(|runs| runs.newer.time).max()));
    pairs
}

fn duelled<'a>(rows: &[&'a Row]) -> Vec<Duelled<'a>> {
    let mut older_runs: HashMap<_, (usize, &Sample)> = HashMap::default();
    let mut duels: BTreeMap<(Pair<usize>, Pairing), Vec<Pair<&Sample>>> = BTreeMap::new();
    for (index, row) in rows.iter().enumerate() {
        for run in row.samples.iter().filter(|run| run.is_ok()) {
            let Purpose::Duel(duel) = run.purpose else { continue };
            let (older_index, older) = *older_runs.entry((duel, run.invocation, run.pairing)).or_insert((index, run));
            if older_index != index {
                let indices = Pair { older: older_index, newer: index };
                duels.entry((indices, run.pairing)).or_default().push(Pair { older, newer: run });
            }
        }
    }
    duels.into_iter().map(|((indices, _), duels)| Duelled { rows: indices.map(|index| rows[index]), duels }).collect()
}
