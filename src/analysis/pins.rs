//! Gives each step of the line that a search has confirmed or refuted the size that its duels measured.
//!
//! Only the rows beside such a step move, so the duels' errors do not add up along the whole line.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use crate::record::bisection::Bisection;
use crate::record::finding::{Finding, Reason};
use crate::record::metric::{CPU_S, WALL_S};
use crate::record::{Conditions, Pair, Part, Row, Setup, comparable};
use crate::stats::median;

/// So many rows on each side of a step help to place its own two.
const NEIGHBOURS: usize = 2;

/// Two neighbours on the line, by their indices.
type Gap = (usize, usize);

pub fn apply(mut line: Vec<Arc<Row>>, bisections: &[&Bisection]) -> Vec<Arc<Row>> {
    for (metric, ratios) in ratios(&line, bisections) {
        let gaps = Vec::from_iter(ratios);
        let pinned = BTreeSet::from_iter(gaps.iter().flat_map(|((older, newer), _)| [*older, *newer]));
        let factors = Vec::from_iter(chains(&gaps).iter().flat_map(|chain| factors(&line, metric, chain, &pinned)));
        for (index, factor) in factors {
            let mut row = Row::derived_from(&line[index]);
            row.multiply(metric, factor);
            line[index] = Arc::new(row);
        }
    }
    line
}

/// For each metric, the ratio that was measured across each gap. The newest search of that very metric counts most.
fn ratios<'b>(line: &[Arc<Row>], bisections: &[&'b Bisection]) -> BTreeMap<&'b str, BTreeMap<Gap, f64>> {
    let mut ratios: BTreeMap<&str, BTreeMap<Gap, f64>> = BTreeMap::new();
    if bisections.is_empty() {
        return ratios;
    }
    let mut rows_of: HashMap<(&str, &str), Vec<usize>> = HashMap::default();
    for (index, row) in line.iter().enumerate().filter(|(_, row)| row.failure().is_none()) {
        rows_of.entry((&row.workload, &row.revision.id)).or_default().push(index);
    }
    let mut in_passing = Vec::new();
    // The rows of format 1 have their duels in them already.
    for bisection in bisections.iter().filter(|bisection| bisection.setup.text_only.is_none()) {
        let gap_of = |found: &Finding| {
            let ends = found.ends.as_ref().map(|end| rows_of.get(&(found.workload.as_str(), end.id.as_str())));
            gap_between(line, ends.transpose()?, &bisection.setup)
        };
        let has_interval = |test: &&Finding| test.change.is_some_and(|change| change.interval.is_some());
        let wholes = bisection.tests().filter(|test| !test.is_open_for(Reason::Stopped)).filter(has_interval);
        let culprits = bisection.tests().flat_map(|test| test.all()).filter(|each| each.levels().is_some());
        for found in wholes.chain(culprits) {
            let Some((gap, change)) = gap_of(found).zip(found.change) else { continue };
            ratios.entry(&found.metric).or_default().insert(gap, 1.0 + change.size);
            in_passing.extend(found.step().into_iter().flat_map(|step| &step.other_metrics).map(|other| (gap, other)));
        }
    }
    // A search may repeat its work within one process, which a sweep does not.
    for (gap, other) in in_passing.into_iter().rev().filter(|(_, other)| ![WALL_S, CPU_S].contains(&&*other.metric)) {
        if let Some(change) = other.change.filter(|change| change.is_clear(0.0)) {
            ratios.entry(&other.metric).or_default().entry(gap).or_insert(1.0 + change.size);
        }
    }
    for (metric, own) in &mut ratios {
        let is_positive = |index: usize| line[index].median(metric).is_some_and(|figure| figure > 0.0);
        own.retain(|(older, newer), ratio| *ratio > 0.0 && is_positive(*older) && is_positive(*newer));
    }
    ratios
}

fn is_same_work(a: &Setup, b: &Setup) -> bool {
    comparable(Conditions::of(a), Conditions::of(b), None).holds_apart_from(&[Part::Container])
}

/// Two of the rows of `ends` that are neighbours in the series on which a search in `setup` was made.
fn gap_between(line: &[Arc<Row>], ends: Pair<&Vec<usize>>, setup: &Setup) -> Option<Gap> {
    let is_it = |(older, newer): &Gap| {
        let last = &line[*newer];
        let is_of_series = |row: &&Arc<Row>| {
            row.workload == last.workload && row.failure().is_none() && is_same_work(&row.setup, &last.setup)
        };
        // At a bridge, only one of the two was measured in the search's setup.
        [older, newer].iter().any(|index| is_same_work(setup, &line[**index].as_stored().setup))
            && line[..*newer].iter().rfind(is_of_series).is_some_and(|row| Arc::ptr_eq(row, &line[*older]))
    };
    ends.older.iter().flat_map(|older| ends.newer.iter().map(|newer| (*older, *newer))).find(is_it)
}

/// Each run of `gaps` that follow each other, as its rows with the logarithm of their level against the first.
fn chains(gaps: &[(Gap, f64)]) -> Vec<Vec<(usize, f64)>> {
    let mut by_last_row: BTreeMap<usize, Vec<(usize, f64)>> = BTreeMap::new();
    for ((older, newer), ratio) in gaps.iter().copied() {
        let mut chain = by_last_row.remove(&older).unwrap_or(vec![(older, 0.0)]);
        chain.push((newer, chain[chain.len() - 1].1 + ratio.ln()));
        by_last_row.insert(newer, chain);
    }
    by_last_row.into_values().collect()
}

/// The factor for each row of `chain` that gives it its level. The chain as a whole goes where its own rows and
/// those beside it put it, so that one stray row does not make new steps on both sides.
fn factors(line: &[Arc<Row>], metric: &str, chain: &[(usize, f64)], pinned: &BTreeSet<usize>) -> Vec<(usize, f64)> {
    let excess = |(index, level): &(usize, f64)| line[*index].median(metric).map_or(0.0, f64::ln) - level;
    let beside = |(end, level): (usize, f64), outwards: &mut dyn Iterator<Item = usize>| {
        let is_of_series = |index: &usize| {
            let row = &line[*index];
            row.workload == line[end].workload
                && row.median(metric).is_some_and(|figure| figure > 0.0)
                && comparable(row.conditions(), line[end].conditions(), Some(metric)).differences().is_empty()
        };
        let free = outwards.filter(is_of_series).take(NEIGHBOURS).take_while(|index| !pinned.contains(index));
        Vec::from_iter(free.map(|index| (index, level)))
    };
    let (first, last) = (chain[0], chain[chain.len() - 1]);
    let links = [beside(first, &mut (0..first.0).rev()), chain.to_vec(), beside(last, &mut (last.0 + 1..line.len()))];
    let centre = median(&Vec::from_iter(links.iter().flatten().map(excess))).unwrap_or_default();
    chain.iter().map(|link| (link.0, (centre - excess(link)).exp())).collect()
}
