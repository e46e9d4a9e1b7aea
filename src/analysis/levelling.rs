//! Puts shards and invocations on one scale, by the revisions that they have in common.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::record::{
    Comparable, Conditions, InvocationId, Pairing, Purpose, RevisionKind, Row, Sample, Scale, Setup, comparable,
};
use crate::stats::{mean, median};

/// `rows` in their order, with each revision once among those that are tied together, on the scale of the oldest.
pub fn level(rows: Vec<Arc<Row>>) -> Vec<Arc<Row>> {
    let mut levelled: Vec<Option<Arc<Row>>> = rows.iter().cloned().map(Some).collect();
    for members in families(&rows) {
        let mut batches = batches(&rows, &members);
        if batches.len() == 1 && rows[members[0]].setup.shard.is_none() {
            continue;
        }
        tie(&rows, &mut batches);
        for index in &members {
            levelled[*index] = None;
        }
        for (index, row) in rescaled(&rows, &members, &batches) {
            levelled[index] = Some(Arc::new(row));
        }
    }
    levelled.into_iter().flatten().collect()
}

/// An edited tree and a plain folder cannot be measured again later, and of imported rows only shards have references.
fn can_be_levelled(row: &Row) -> bool {
    let is_lasting = matches!(row.revision.kind, RevisionKind::Commit | RevisionKind::Prebuilt { .. });
    let is_imported = row.samples.iter().any(|sample| sample.purpose == Purpose::Imported);
    if is_imported { row.setup.shard.is_some() } else { is_lasting }
}

/// The indices of the rows of each cell whose setups differ only in where and when they ran.
fn families(rows: &[Arc<Row>]) -> Vec<Vec<usize>> {
    let mut by_setup: HashMap<(&str, &Setup), Vec<usize>> = HashMap::default();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| can_be_levelled(row)) {
        by_setup.entry((&row.workload, &row.setup)).or_default().push(index);
    }
    // A shard can be tied to a sweep on any machine, so shards come first and gather the others.
    let mut parts: Vec<Vec<usize>> = by_setup.into_values().collect();
    parts.sort_by_key(|part| (rows[part[0]].setup.shard.is_none(), part[0]));
    let mut of_cell: BTreeMap<&str, Vec<Vec<usize>>> = BTreeMap::new();
    for part in parts {
        let conditions = |index: usize| Conditions {
            quirks: &[],
            compiler: None,
            config_file: None,
            tokens: None,
            ..rows[index].conditions()
        };
        let is_related = |family: &&mut Vec<usize>| {
            !matches!(comparable(conditions(family[0]), conditions(part[0]), None), Comparable::No(_))
        };
        let families = of_cell.entry(&rows[part[0]].workload).or_default();
        match families.iter_mut().find(is_related) {
            Some(family) => family.extend(part),
            None => families.push(part),
        }
    }
    of_cell.into_values().flatten().collect()
}

/// When and how runs were made. An invocation that has given up lockstep has runs of both pairings.
type Occasion = (InvocationId, Pairing);

fn occasion(run: &Sample) -> Occasion {
    (run.invocation, run.pairing)
}

/// The runs that were made on one occasion in one setup.
struct Batch<'a> {
    setup: &'a Setup,
    occasion: Occasion,
    /// The rows in which it has a good run, oldest first.
    rows: Vec<usize>,
    /// Its `group` is the index of the batch whose scale it is on.
    scale: Scale,
    /// What to add to the logarithm of each metric.
    offsets: HashMap<&'a str, f64>,
}

/// The runs that show how fast the machine was.
fn telling_runs(row: &Row) -> impl Iterator<Item = &Sample> {
    let references = row.side_runs.iter().filter(|run| run.purpose == Purpose::Reference && run.is_ok());
    row.good_runs().chain(references)
}

/// The family's batches, oldest first.
fn batches<'a>(rows: &'a [Arc<Row>], members: &[usize]) -> Vec<Batch<'a>> {
    let mut found: HashMap<(&Setup, Occasion), (jiff::Timestamp, Vec<usize>)> = HashMap::default();
    for index in members {
        for run in telling_runs(&rows[*index]) {
            let (_, own) = found.entry((&rows[*index].setup, occasion(run))).or_insert((run.time, Vec::new()));
            if own.last() != Some(index) {
                own.push(*index);
            }
        }
    }
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|((setup, _), (time, _))| (setup.shard.as_ref().map(|shard| shard.own[0]), *time));
    let batch = |((setup, occasion), (_, rows))| Batch {
        setup,
        occasion,
        rows,
        scale: Scale::default(),
        offsets: HashMap::default(),
    };
    found.into_iter().map(batch).collect()
}

/// For each revision and metric, the logarithms that batches have given it on the common scale.
type Levels<'a> = HashMap<&'a str, HashMap<&'a str, Vec<f64>>>;

/// Gives each batch its base and its offsets.
fn tie<'a>(rows: &'a [Arc<Row>], batches: &mut [Batch<'a>]) {
    let mut batches_of: HashMap<&str, usize> = HashMap::default();
    for index in batches.iter().flat_map(|batch| &batch.rows) {
        *batches_of.entry(&rows[*index].revision.id).or_default() += 1;
    }
    let shared_rows = |batch: &Batch<'_>| -> Vec<&'a Row> {
        batch.rows.iter().map(|index| &*rows[*index]).filter(|row| batches_of[&*row.revision.id] > 1).collect()
    };
    let shared: Vec<Vec<&Row>> = batches.iter().map(shared_rows).collect();
    let mut waiting = Vec::from_iter(0..batches.len());
    while let Some(base) = waiting.first().copied() {
        let mut levels = Levels::default();
        // The batches that have measured each revision, by their order.
        let mut seen_in: HashMap<&str, Vec<usize>> = HashMap::default();
        let mut next = Some(0);
        while let Some(place) = next {
            let number = waiting.remove(place);
            let order = batches.len() - waiting.len();
            let known = Vec::from_iter(shared[number].iter().filter_map(|row| seen_in.get(&*row.revision.id)));
            let seen_once = known.iter().filter(|orders| orders.len() == 1).map(|orders| orders[0]);
            let parent = seen_once.clone().max().unwrap_or_default();
            let batch = &mut batches[number];
            batch.scale = Scale {
                group: base,
                batch: order,
                references: (number != base).then_some(known.len()),
                inherited: seen_once.filter(|other| *other == parent).count(),
                parent,
            };
            shared[number].iter().for_each(|row| seen_in.entry(&row.revision.id).or_default().push(order));
            batch.offsets = offsets(&shared[number], batch.occasion, &mut levels);
            let is_tied = |number: &usize| shared[*number].iter().any(|row| levels.contains_key(&*row.revision.id));
            next = waiting.iter().position(is_tied);
        }
    }
}

/// The median gap, for each metric, between `levels` and what the occasion `own` saw of `rows`. These then join `levels`.
fn offsets<'a>(rows: &[&'a Row], own: Occasion, levels: &mut Levels<'a>) -> HashMap<&'a str, f64> {
    let mut values: HashMap<(&str, &str), Vec<f64>> = HashMap::default();
    for row in rows {
        levels.entry(&row.revision.id).or_default();
        for run in telling_runs(row).filter(|run| occasion(run) == own) {
            for (metric, value) in &run.metrics {
                values.entry((&row.revision.id, metric)).or_default().push(*value);
            }
        }
    }
    let mut figures = Vec::new();
    let mut gaps: HashMap<&str, Vec<f64>> = HashMap::default();
    for ((revision, metric), values) in values {
        let Some(figure) = median(&values).filter(|value| *value > 0.0).map(f64::ln) else { continue };
        figures.push((revision, metric, figure));
        if let Some(level) = levels[revision].get(metric).and_then(|seen| mean(seen)) {
            gaps.entry(metric).or_default().push(level - figure);
        }
    }
    let offsets: HashMap<&str, f64> =
        gaps.into_iter().map(|(metric, gaps)| (metric, median(&gaps).unwrap_or_default())).collect();
    for (revision, metric, figure) in figures {
        let offset = offsets.get(metric).copied().unwrap_or_default();
        levels.entry(revision).or_default().entry(metric).or_default().push(figure + offset);
    }
    offsets
}

/// The rows that stand for the family, each with its index.
fn rescaled(rows: &[Arc<Row>], members: &[usize], batches: &[Batch<'_>]) -> Vec<(usize, Row)> {
    let numbers: HashMap<(&Setup, Occasion), usize> =
        batches.iter().enumerate().map(|(number, batch)| ((batch.setup, batch.occasion), number)).collect();
    let batch_of = |row: &Row, run: &Sample| numbers.get(&(&row.setup, occasion(run))).copied();
    let forks = forks(rows, batches);
    let mut kept = Vec::new();
    for index in best_of_each_revision(rows, members) {
        let original = &*rows[index];
        let mut row = Row { side_runs: Vec::new(), ..Row::derived_from(&rows[index]) };
        for run in &mut row.samples {
            let Some(number) = batch_of(original, run) else { continue };
            for (metric, value) in &mut run.metrics {
                *value *= batches[number].offsets.get(metric.as_str()).map_or(1.0, |offset| offset.exp());
            }
        }
        if let Some(number) = original.good_runs().find_map(|run| batch_of(original, run)) {
            let scale = batches[number].scale;
            let group = if forks.contains(&index) { batches.len() + number } else { scale.group };
            row.setup = batches[scale.group].setup.clone();
            row.scale = Some(Scale { group, ..scale });
        }
        kept.push((index, row));
    }
    kept
}

/// One row for each revision: one that ran, and that its shard owns, if there is such a row.
fn best_of_each_revision(rows: &[Arc<Row>], members: &[usize]) -> Vec<usize> {
    let merit = |row: &Row| (row.failure().is_none(), !row.is_reference(), row.setup.shard.is_some());
    let mut best: HashMap<_, usize> = HashMap::default();
    for index in members.iter().copied() {
        let kept = best.entry((&rows[index].revision.id, &rows[index].revision.kind)).or_insert(index);
        if merit(&rows[index]) > merit(&rows[*kept]) {
            *kept = index;
        }
    }
    best.into_values().collect()
}

/// The rows of later sweeps that left the line: from the first place where an earlier sweep has another commit.
fn forks(rows: &[Arc<Row>], batches: &[Batch<'_>]) -> HashSet<usize> {
    let mut commit_at: HashMap<u64, &str> = HashMap::default();
    let mut forks = HashSet::default();
    for batch in batches {
        let revision = |index: &usize| &rows[*index].revision;
        let is_elsewhere = |index: &usize| {
            let known = commit_at.get(&revision(index).position);
            revision(index).kind == RevisionKind::Commit && known.is_some_and(|id| *id != revision(index).id)
        };
        let (on_line, forked) =
            batch.rows.split_at(batch.rows.iter().position(is_elsewhere).unwrap_or(batch.rows.len()));
        forks.extend(forked);
        commit_at.extend(on_line.iter().map(|index| (revision(index).position, revision(index).id.as_str())));
    }
    forks
}
