//! Puts shards on one scale, by the commits that they have in common.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::record::{Row, Setup, Tie};
use crate::stats::{mean, median};

/// Rows that were measured together, with their places among all rows.
type Batch<'a> = Vec<(usize, &'a Row)>;
/// For each commit and metric, the logarithms that batches have given it on the common scale.
type Levels<'a> = HashMap<&'a str, HashMap<&'a str, Vec<f64>>>;

/// `rows` in their order, with each commit once among shards that are tied together, and on
/// the scale of the oldest. Rows of a setup that was never sharded come back as they are.
pub fn level<'a>(rows: &[&'a Row]) -> Vec<Cow<'a, Row>> {
    let mut levelled: Vec<Option<Cow<'a, Row>>> = rows.iter().map(|row| Some(Cow::Borrowed(*row))).collect();
    for mut waiting in families(rows) {
        while let Some(base) = waiting.front().map(|batch| batch[0].1.setup.clone()) {
            let (mut levels, mut best) = (Levels::new(), HashMap::<&str, (_, usize)>::new());
            let is_tied = |batch: &Batch<'_>, levels: &Levels<'_>| batch.iter().any(|(_, row)| has_level(row, levels));
            let mut next = waiting.pop_front();
            while let Some(batch) = next {
                // The first batch is the scale, so it has no error of its own.
                let references = if best.is_empty() {
                    usize::MAX
                } else {
                    batch.iter().filter(|(_, row)| has_level(row, &levels)).count()
                };
                let (tie, offsets) = (Tie { batch: batch[0].0, references }, place(&batch, &mut levels));
                for (at, row) in batch {
                    levelled[at] = None;
                    let merit = (row.failure().is_none(), !row.is_reference(), row.setup.shard.is_some());
                    if best.get(row.commit.id.as_str()).is_none_or(|(kept, _)| merit > *kept) {
                        best.insert(&row.commit.id, (merit, at))
                            .into_iter()
                            .for_each(|(_, beaten)| levelled[beaten] = None);
                        levelled[at] =
                            Some(Cow::Owned(Row { setup: base.clone(), tie: Some(tie), ..scaled(row, &offsets) }));
                    }
                }
                next = waiting.iter().position(|batch| is_tied(batch, &levels)).and_then(|at| waiting.remove(at));
            }
        }
    }
    levelled.into_iter().flatten().collect()
}

fn has_level(row: &Row, levels: &Levels<'_>) -> bool {
    row.failure().is_none() && levels.contains_key(row.commit.id.as_str())
}

/// The batches, oldest first, whose setups differ only in where and when they ran.
fn families<'a>(rows: &[&'a Row]) -> Vec<VecDeque<Batch<'a>>> {
    if rows.iter().all(|row| row.setup.shard.is_none()) {
        return Vec::new();
    }
    let mut batches: BTreeMap<_, Batch<'a>> = BTreeMap::new();
    rows.iter()
        .enumerate()
        .for_each(|(at, row)| batches.entry((&row.workload, &row.setup)).or_default().push((at, row)));
    let mut families: BTreeMap<_, Vec<Batch<'a>>> = BTreeMap::new();
    for ((workload, setup), batch) in batches {
        let family = Setup { shard: None, host: String::new(), machine: String::new(), ..Setup::clone(setup) };
        families.entry((workload, family)).or_default().push(batch);
    }
    let sharded = families.into_values().filter(|batches| batches.iter().any(|batch| batch[0].1.setup.shard.is_some()));
    let in_order = |mut batches: Vec<Batch<'a>>| {
        batches.sort_by_key(|batch| {
            batch[0].1.setup.shard.as_ref().map_or(batch[0].1.commit.position, |shard| shard.own[0])
        });
        batches.into()
    };
    sharded.map(in_order).collect()
}

/// What to add to the logarithm of each metric of `batch`. Its commits then become references too.
fn place<'a>(batch: &Batch<'a>, levels: &mut Levels<'a>) -> HashMap<&'a str, f64> {
    let figures = |row: &'a Row| {
        let figure = move |metric: &'a str| {
            Some((row.commit.id.as_str(), metric, row.median(metric).filter(|value| *value > 0.0)?.ln()))
        };
        row.metric_names().into_iter().filter_map(figure)
    };
    let figures: Vec<(&str, &str, f64)> = batch.iter().flat_map(|(_, row)| figures(row)).collect();
    let mut gaps: HashMap<&str, Vec<f64>> = HashMap::new();
    for (commit, metric, figure) in &figures {
        let level = levels.get(commit).and_then(|levels| mean(levels.get(metric)?));
        gaps.entry(metric).or_default().extend(level.map(|level| level - figure));
    }
    let offsets: HashMap<&str, f64> =
        gaps.into_iter().map(|(metric, gaps)| (metric, median(&gaps).unwrap_or_default())).collect();
    for (commit, metric, figure) in figures {
        levels.entry(commit).or_default().entry(metric).or_default().push(figure + offsets[metric]);
    }
    offsets
}

fn scaled(row: &Row, offsets: &HashMap<&str, f64>) -> Row {
    let mut row = row.clone();
    for (metric, value) in row.samples.iter_mut().flat_map(|sample| &mut sample.metrics) {
        *value *= offsets.get(metric.as_str()).map_or(1.0, |offset| offset.exp());
    }
    row
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::record::{Commit, Sample, Shard, Status};
    use crate::report::changes;
    use crate::stats::normal;

    /// The positions of the steps that a report finds in three noisy shards, of which the second is 30% slower.
    fn steps(seed: u64, planted: f64) -> Vec<u64> {
        let (mut random, mut rows) = (fastrand::Rng::with_seed(seed), Vec::new());
        for (index, speed) in (0..).zip([1.0, 1.3, 1.0]) {
            let start = 30 * u64::from(index);
            let shard = Shard { index, count: 3, range: String::new(), own: [start, start + 29] };
            let setup = Arc::new(Setup { shard: Some(shard), ..Setup::default() });
            for position in (0..90).filter(|at| (start.max(1) - 1..start + 30).contains(at) || [0, 45, 89].contains(at))
            {
                let level = speed * if position >= 30 { 1.0 + planted } else { 1.0 };
                let run = |_| Sample {
                    metrics: [("t".into(), level * (0.03 * normal(&mut random)).exp())].into(),
                    ..Sample::new(Status::Ok, "")
                };
                let commit = Commit { id: position.to_string(), position, ..Commit::default() };
                rows.push(Row {
                    commit,
                    workload: String::new(),
                    setup: setup.clone(),
                    quirks: Vec::new(),
                    samples: (0..3).map(run).collect(),
                    tie: None,
                });
            }
        }
        let levelled = level(&crate::store::oldest_first(rows.iter().collect()));
        assert_eq!(levelled.len(), 90);
        let levelled: Vec<&Row> = levelled.iter().map(AsRef::as_ref).collect();
        changes::find(&levelled, &[], 0.0).iter().map(|change| change.rows[1].commit.position).collect()
    }

    #[test]
    fn a_slow_shard_makes_no_step_and_hides_none_on_its_border() {
        let false_alarms = (0..100).filter(|seed| !steps(*seed, 0.0).is_empty()).count();
        let found = (0..100).filter(|seed| steps(*seed, 0.15) == [30]).count();
        assert!(false_alarms <= 2 && found >= 95, "{false_alarms} false alarms, {found} found");
    }
}
