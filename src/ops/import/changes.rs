//! Says what changed between the revisions of a paste, where they ran the same test.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::found::{Found, ImportedFile, MIXED_TOKEN_MS};
use super::revisions::{self, Ages, Basis, Key};
use crate::record::Pair;
use crate::record::metric::{KL_DIVERGENCE, PERPLEXITY, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::stats::median;

/// With more revisions it is a history, whose steps `report` finds.
const MOST_REVISIONS: usize = 12;
/// The time to match tests grows with the square of their number.
const MOST_RUNS: usize = 2000;

/// One metric of one test on two revisions.
pub struct Change<'a> {
    /// The first run of each side.
    pub runs: Pair<&'a Found>,
    pub metric: &'a str,
    pub medians: Pair<f64>,
    pub basis: Basis,
}

/// Two revisions that ran one workload, but never in the same way.
pub struct Mismatch<'a> {
    pub runs: Pair<&'a Found>,
    /// The names of the settings in which they differ.
    pub settings: Vec<&'a str>,
}

/// What can and cannot be said of the revisions in some pastes.
#[derive(Default)]
pub struct Changes<'a> {
    pub changes: Vec<Change<'a>>,
    pub mismatches: Vec<Mismatch<'a>>,
}

/// The runs of one revision and workload with equal settings.
type Repeats<'a> = Vec<&'a Found>;

/// Compares each revision with the next that ran the same workload. Sheets are histories, and take no part.
pub fn between_revisions(files: &[ImportedFile]) -> Changes<'_> {
    let pasted = || revisions::keyed(files).filter(|(_, run)| run.source.is_some());
    let mut found = Changes::default();
    if pasted().count() > MOST_RUNS {
        return found;
    }
    let ages = Ages::of(pasted());
    let mut workloads: Vec<&str> = Vec::new();
    let mut tests: HashMap<&str, HashMap<Key<'_>, Vec<Repeats<'_>>>> = HashMap::new();
    for (key, run) in pasted() {
        if !tests.contains_key(run.workload.as_str()) {
            workloads.push(&run.workload);
        }
        let own = tests.entry(&run.workload).or_default().entry(key).or_default();
        match own.iter_mut().find(|repeats| repeats[0].all_settings().eq(run.all_settings())) {
            Some(repeats) => repeats.push(run),
            None => own.push(vec![run]),
        }
    }
    for workload in workloads {
        let of_revision = &tests[workload];
        let mut keys: Vec<Key<'_>> = of_revision.keys().copied().collect();
        if keys.len() > MOST_REVISIONS {
            continue;
        }
        let basis = ages.sort(&mut keys);
        for (index, key) in keys.iter().enumerate() {
            let earlier = keys[..index].iter().rev().filter(|earlier| are_two_sides(**earlier, *key, of_revision));
            found.add(earlier.map(|earlier| of_revision[earlier].as_slice()).collect(), &of_revision[key], basis);
        }
    }
    found
}

/// Whether something shows that two revisions are sides of a comparison. Two blocks of one
/// paste may as well be two requests, or two people's results.
fn are_two_sides(older: Key<'_>, newer: Key<'_>, tests: &HashMap<Key<'_>, Vec<Repeats<'_>>>) -> bool {
    let is_side = |key: Key<'_>| match (key, &tests[&key][0][0].source) {
        (Key::Unnamed { .. }, Some(source)) => source.role.is_some() || source.version.is_some(),
        _ => true,
    };
    let caption = |key: Key<'_>| tests[&key][0][0].source.as_ref().map(|source| &source.caption);
    match (older, newer) {
        (Key::Unnamed { file: one, .. }, Key::Unnamed { file: other, .. }) => {
            one != other || (is_side(older) && is_side(newer) && caption(older) != caption(newer))
        }
        _ => is_side(older) && is_side(newer),
    }
}

impl<'a> Changes<'a> {
    /// Compares each of a revision's `tests` with its match in the nearest of the `earlier` revisions that has one.
    fn add(&mut self, earlier: Vec<&[Repeats<'a>]>, tests: &[Repeats<'a>], basis: Basis) {
        let mut has_match = false;
        for newer in tests {
            for of_revision in &earlier {
                let mut matches = of_revision.iter().filter(|older| differences(older[0], newer[0]).is_empty());
                if let (Some(older), None) = (matches.next(), matches.next()) {
                    self.add_metrics(Pair { older, newer }, basis);
                    has_match = true;
                    break;
                }
            }
        }
        if !has_match && let Some(nearest) = earlier.first() {
            let runs = Pair { older: nearest[0][0], newer: tests[0][0] };
            let settings = differences(runs.older, runs.newer);
            if !settings.is_empty() {
                self.mismatches.push(Mismatch { runs, settings });
            }
        }
    }

    fn add_metrics(&mut self, sides: Pair<&Repeats<'a>>, basis: Basis) {
        let runs = Pair { older: sides.older[0], newer: sides.newer[0] };
        // Totals depend on how many tokens a run happened to make.
        for metric in [PROMPT_TOKEN_MS, TOKEN_MS, MIXED_TOKEN_MS, PERPLEXITY, KL_DIVERGENCE] {
            let middle = |repeats: &Repeats<'a>| {
                median(&repeats.iter().filter_map(|run| run.metrics.get(metric).copied()).collect::<Vec<_>>())
            };
            if let (Some(older), Some(newer)) = (middle(sides.older), middle(sides.newer))
                && older > 0.0
                && newer > 0.0
            {
                self.changes.push(Change { runs, metric, medians: Pair { older, newer }, basis });
            }
        }
    }
}

/// A table's column that one side lacks is a difference. A log's line that one side lacks may have been trimmed.
fn differences<'a>(older: &'a Found, newer: &'a Found) -> Vec<&'a str> {
    let columns = BTreeSet::from_iter(older.settings.keys().chain(newer.settings.keys()));
    let mut names: Vec<&str> = Vec::new();
    for column in columns {
        if older.settings.get(column) != newer.settings.get(column) {
            names.push(column);
        }
    }
    let newer_facts: BTreeMap<&String, &String> = newer.source.iter().flat_map(|source| &source.facts).collect();
    for (name, value) in older.source.iter().flat_map(|source| &source.facts) {
        if newer_facts.get(name).is_some_and(|other| *other != value) {
            names.push(name);
        }
    }
    if older.quirks != newer.quirks {
        names.push("the meaning of the timing lines");
    }
    names
}
