//! Takes the machine's drift out of a sweep's runs that had no reference beside them.
//!
//! Each commit runs several times, in shuffled passes. So a slower machine shows as a spell in which all runs lie
//! above the other runs of their commits, and nothing that a commit does can look like that.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::estimate::LEAST_NOISE;
use super::steps;
use crate::record::{InvocationId, Purpose, Row, Sample};
use crate::stats::{mean, median};

/// The levels of the commits and of the spells each rest on the other, and are fitted in turn so many times.
const ROUNDS: usize = 8;
/// Spells count only if they leave at most this share of the scatter among the runs of a commit.
const MOST_SCATTER_LEFT: f64 = 0.7;
/// With fewer differences between runs of one commit, noise too often looks like a spell.
const LEAST_FREEDOM: usize = 6;
/// The scatter still holds the spells that have not been found, so only this share of it is taken for noise.
const NOISE_IN_SCATTER: f64 = 0.8;

/// One metric of one cell, during one invocation.
type Gauge<'a> = (&'a str, InvocationId, &'a str);

/// One figure of one run.
struct Reading {
    time: Timestamp,
    /// Which row it is of.
    row: usize,
    logarithm: f64,
}

/// A time in which the machine had one speed.
struct Spell {
    start: Timestamp,
    /// What brings its figures to the machine's usual speed.
    factor: f64,
}

/// `rows`, with each figure as it would have been at the usual speed of the machine during its invocation.
pub fn without_spells(rows: Vec<Arc<Row>>) -> Vec<Arc<Row>> {
    let fitted = readings(&rows).into_iter().filter_map(|(gauge, readings)| Some((gauge, spells(readings)?)));
    let spells: HashMap<Gauge<'_>, Vec<Spell>> = fitted.collect();
    if spells.is_empty() {
        return rows;
    }
    rows.iter().map(|row| steadied(row, &spells)).collect()
}

fn is_lone_run_of_sweep(run: &Sample) -> bool {
    run.is_ok() && run.beside.is_none() && matches!(run.purpose, Purpose::Sweep | Purpose::Reference)
}

/// A run says something of the machine only if its invocation made another of the same row.
fn readings(rows: &[Arc<Row>]) -> HashMap<Gauge<'_>, Vec<Reading>> {
    let mut readings: HashMap<Gauge<'_>, Vec<Reading>> = HashMap::default();
    for (index, row) in rows.iter().enumerate() {
        let mut runs = Vec::from_iter(row.all_runs().filter(|run| is_lone_run_of_sweep(run) && run.same_as.is_none()));
        runs.sort_by_key(|run| run.invocation);
        for run in runs.chunk_by(|a, b| a.invocation == b.invocation).filter(|runs| runs.len() > 1).flatten() {
            for (metric, value) in run.metrics.iter().filter(|(name, value)| **value > 0.0 && !name.ends_with("_kb")) {
                let reading = Reading { time: run.time, row: index, logarithm: value.ln() };
                readings.entry((&row.workload, run.invocation, metric)).or_default().push(reading);
            }
        }
    }
    readings
}

/// Oldest first, or `None` if the machine kept its speed as far as `readings` show.
fn spells(mut readings: Vec<Reading>) -> Option<Vec<Spell>> {
    let row_count = readings.chunk_by(|a, b| a.row == b.row).count();
    readings.sort_by_key(|reading| reading.time);
    let mut drift = vec![0.0; readings.len()];
    let scatter_before = scatter(&readings, &drift)?;
    let mut starts = Vec::new();
    for _ in 0..ROUNDS {
        let excesses = excesses(&readings, &drift);
        let noise = (NOISE_IN_SCATTER * scatter(&readings, &drift)?).max(LEAST_NOISE);
        starts = steps::fit(&excesses, noise, f64::INFINITY);
        if starts.len() <= 2 {
            return None;
        }
        for piece in starts.windows(2) {
            drift[piece[0]..piece[1]].fill(median(&excesses[piece[0]..piece[1]])?);
        }
    }

    // Each change of speed has a time and a size, with which it would also take some scatter out of plain noise.
    let freedom_before = readings.len() - row_count;
    let freedom = freedom_before.checked_sub(2 * (starts.len() - 2)).filter(|left| *left >= LEAST_FREEDOM)?;
    let scatter_by_chance = scatter_before * (freedom as f64 / freedom_before as f64).sqrt();
    if scatter(&readings, &drift)? > MOST_SCATTER_LEFT * scatter_by_chance {
        return None;
    }
    let usual = median(&drift)?;
    let spell = |piece: &[usize]| Spell { start: readings[piece[0]].time, factor: (usual - drift[piece[0]]).exp() };
    Some(starts.windows(2).map(spell).collect())
}

/// How far each of `readings` lies above the level that its row has without `drift`.
fn excesses(readings: &[Reading], drift: &[f64]) -> Vec<f64> {
    let mut of_row: HashMap<usize, (f64, f64)> = HashMap::default();
    for (reading, drift) in readings.iter().zip(drift) {
        let (sum, count) = of_row.entry(reading.row).or_default();
        *sum += reading.logarithm - drift;
        *count += 1.0;
    }
    let excess = |reading: &Reading| {
        let (sum, count) = of_row[&reading.row];
        reading.logarithm - sum / count
    };
    readings.iter().map(excess).collect()
}

/// How far the runs of a row lie from their mean, on average, once `drift` is taken out.
fn scatter(readings: &[Reading], drift: &[f64]) -> Option<f64> {
    mean(&Vec::from_iter(excesses(readings, drift).iter().zip(drift).map(|(excess, drift)| (excess - drift).abs())))
}

fn steadied(row: &Arc<Row>, spells: &HashMap<Gauge<'_>, Vec<Spell>>) -> Arc<Row> {
    let mut steadied = Row::derived_from(row);
    let mut figures: HashMap<Gauge<'_>, Vec<(&mut f64, f64)>> = HashMap::default();
    let runs = steadied.samples.iter_mut().chain(&mut steadied.side_runs);
    for run in runs.filter(|run| is_lone_run_of_sweep(run)) {
        for (metric, figure) in &mut run.metrics {
            let gauge = (row.workload.as_str(), run.invocation, metric.as_str());
            if let Some(spells) = spells.get(&gauge) {
                let begun = spells.partition_point(|spell| spell.start <= run.time);
                figures.entry(gauge).or_default().push((figure, spells[begun.saturating_sub(1)].factor));
            }
        }
    }
    figures.into_values().for_each(scale_within_own_range);
    Arc::new(steadied)
}

/// Multiplies each figure of one row by its factor. A spell need not slow all commits alike, so no figure leaves
/// the range of the row's own, except by as much as all of them share.
fn scale_within_own_range(figures: Vec<(&mut f64, f64)>) {
    let range = |values: Vec<f64>| values.into_iter().fold((f64::MAX, f64::MIN), |(a, b), x| (a.min(x), b.max(x)));
    let (least, most) = range(figures.iter().map(|(figure, _)| **figure).collect());
    let (least_factor, most_factor) = range(figures.iter().map(|(_, factor)| *factor).collect());
    for (figure, factor) in figures {
        *figure = (*figure * factor).max(least * most_factor.min(1.0)).min(most * least_factor.max(1.0));
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::record::{RevisionInfo, Setup, Status};
    use crate::stats::{deviation, normal};

    /// The later half of the commits costs 20% more.
    fn cost(commit: usize, commits: usize) -> f64 {
        if commit < commits / 2 { 100.0 } else { 120.0 }
    }

    /// Three shuffled passes with 1% of noise. `slowness` is the machine's, by the share of the runs that are done.
    fn sweep(commits: usize, seed: u64, mut slowness: impl FnMut(f64, &mut Rng) -> f64) -> Vec<Arc<Row>> {
        let mut random = Rng::with_seed(seed);
        let mut rows = vec![Row::new(RevisionInfo::default(), String::new(), Setup::default(), Vec::new()); commits];
        let mut order = Vec::from_iter((0..3).flat_map(|_| 0..commits));
        order.chunks_mut(commits).for_each(|pass| random.shuffle(pass));
        for (number, commit) in order.iter().copied().enumerate() {
            let machine = slowness(number as f64 / order.len() as f64, &mut random);
            rows[commit].samples.push(Sample {
                time: Timestamp::from_second(number as i64).unwrap(),
                purpose: Purpose::Sweep,
                metrics: [("t".into(), cost(commit, commits) * machine * (0.01 * normal(&mut random)).exp())].into(),
                ..Sample::new(Status::Ok, "")
            });
        }
        rows.into_iter().map(Arc::new).collect()
    }

    /// The standard deviation of the medians around the true costs.
    fn error(rows: &[Arc<Row>]) -> f64 {
        let errors = (0..rows.len()).map(|commit| (rows[commit].median("t").unwrap() / cost(commit, rows.len())).ln());
        deviation(&Vec::from_iter(errors)).unwrap()
    }

    fn mean_error(commits: usize, slowness: fn(f64) -> f64, treat: fn(Vec<Arc<Row>>) -> Vec<Arc<Row>>) -> f64 {
        mean(&Vec::from_iter((0..10).map(|seed| error(&treat(sweep(commits, seed, |done, _| slowness(done)))))))
            .unwrap()
    }

    #[test]
    fn a_machine_that_changes_its_speed_leaves_only_the_noise_in_the_line() {
        let halfway: fn(f64) -> f64 = |done| if done < 0.5 { 1.0 } else { 1.3 };
        let twice: fn(f64) -> f64 = |done| if (0.2..0.45).contains(&done) || done > 0.8 { 1.3 } else { 1.0 };
        let gradually: fn(f64) -> f64 = |done| 1.0 + 0.4 * done;
        for (commits, slowness) in [(12, halfway), (60, twice), (60, gradually)] {
            let (before, after) =
                (mean_error(commits, slowness, |rows| rows), mean_error(commits, slowness, without_spells));
            assert!(before > 0.03 && after < 0.012, "{commits} commits: {before} and then {after}");
        }
    }

    #[test]
    fn a_spell_that_slows_only_some_commits_leaves_the_others_as_they_were_measured() {
        for seed in 0..10 {
            let mut rows = sweep(20, seed, |_, _| 1.0);
            for row in &mut rows[5..] {
                *Arc::make_mut(row).samples[0].metrics.get_mut("t").unwrap() *= 3.0;
            }
            let steadied = without_spells(rows);
            let figures = steadied[..5].iter().flat_map(|row| &row.samples).map(|run| run.metrics["t"]);
            assert!(figures.clone().all(|figure| (95.0..105.0).contains(&figure)), "{:?}", Vec::from_iter(figures));
            assert!(error(&steadied) < 0.02, "{}", error(&steadied));
        }
    }

    #[test]
    fn noise_and_spikes_seldom_change_a_figure() {
        let spiky = |_, random: &mut Rng| if random.u8(..8) == 0 { 1.0 + random.f64() } else { 1.0 };
        let is_changed = |rows: Vec<Arc<Row>>| error(&rows) != error(&without_spells(rows));
        let changed = (0..100).filter(|seed| is_changed(sweep(20, *seed, spiky))).count();
        assert!(changed <= 2, "{changed}");
    }
}
