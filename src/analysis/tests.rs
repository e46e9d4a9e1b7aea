//! Tests of the whole way from rows to steps.

use std::sync::Arc;

use super::Trends;
use super::line::swept_line;
use crate::record::{Beside, InvocationId, Purpose, RevisionInfo, Row, Sample, Setup, Shard, Status};
use crate::stats::normal;

/// Makes noisy runs of a history that has a step of `planted` at position 30.
struct Machine {
    random: fastrand::Rng,
    planted: f64,
}

impl Machine {
    fn runs(&mut self, position: u64, slowness: f64, invocation: u64, purpose: Purpose) -> Vec<Sample> {
        let level = slowness * if position >= 30 { 1.0 + self.planted } else { 1.0 };
        let run = |_| Sample {
            invocation: InvocationId(invocation),
            purpose,
            metrics: [("t".into(), level * (0.03 * normal(&mut self.random)).exp())].into(),
            ..Sample::new(Status::Ok, "")
        };
        (0..3).map(run).collect()
    }
}

fn row(position: u64, setup: &Setup, samples: Vec<Sample>) -> Row {
    let revision = RevisionInfo { id: position.to_string(), position, ..RevisionInfo::default() };
    Row { samples, ..Row::new(revision, String::new(), setup.clone(), Vec::new()) }
}

fn steps(mut rows: Vec<Row>, expected_length: usize) -> Vec<u64> {
    rows.sort_by_key(|row| row.revision.position);
    let line = swept_line(&rows.into_iter().map(Arc::new).collect::<Vec<_>>(), &[]);
    assert_eq!(line.len(), expected_length);
    Trends::of(&line, &[], 0.0).steps.iter().map(|step| step.revision.position).collect()
}

/// Three shards, of which the second runs on a machine that is 30% slower.
fn steps_in_shards(mut machine: Machine) -> Vec<u64> {
    let mut rows = Vec::new();
    for (index, slowness) in (0..).zip([1.0, 1.3, 1.0]) {
        let start = 30 * u64::from(index);
        let setup =
            Setup::default().with_shard(Shard { index, count: 3, range: String::new(), own: [start, start + 29] });
        for position in (0..90).filter(|at| (start.max(1) - 1..start + 30).contains(at) || [0, 45, 89].contains(at)) {
            rows.push(row(position, &setup, machine.runs(position, slowness, index.into(), Purpose::Sweep)));
        }
    }
    steps(rows, 90)
}

/// Two sweeps on one machine, which is 30% slower on the second day.
fn steps_over_two_days(mut machine: Machine, references: &[u64]) -> Vec<u64> {
    let mut rows = Vec::new();
    for position in 0..60 {
        let (day, slowness) = if position < 30 { (0, 1.0) } else { (1, 1.3) };
        rows.push(row(position, &Setup::default(), machine.runs(position, slowness, day, Purpose::Sweep)));
    }
    for position in references {
        rows[*position as usize].side_runs = machine.runs(*position, 1.3, 1, Purpose::Reference);
    }
    steps(rows, 60)
}

fn assert_no_step_is_made_or_hidden(steps: impl Fn(Machine) -> Vec<u64>) {
    let steps = |seed, planted| steps(Machine { random: fastrand::Rng::with_seed(seed), planted });
    let false_alarms = (0..100).filter(|seed| !steps(*seed, 0.0).is_empty()).count();
    let found = (0..100).filter(|seed| steps(*seed, 0.15) == [30]).count();
    assert!(false_alarms <= 2 && found >= 95, "{false_alarms} false alarms, {found} found");
}

#[test]
fn a_slow_shard_makes_no_step_and_hides_none_on_its_border() {
    assert_no_step_is_made_or_hidden(steps_in_shards);
}

#[test]
fn a_slow_day_makes_no_step_and_hides_none_on_its_border() {
    assert_no_step_is_made_or_hidden(|machine| steps_over_two_days(machine, &[0, 15, 29]));
}

/// A commit a night, and each night tied only to the one before, as earlier versions did it.
fn steps_in_a_chain(mut machine: Machine) -> Vec<u64> {
    let mut rows = Vec::new();
    for night in 0..40 {
        let setup = Setup::default().with_shard(Shard { index: 0, count: 1, range: String::new(), own: [night; 2] });
        for position in night.max(1) - 1..=night {
            rows.push(row(position, &setup, machine.runs(position, 1.0, night, Purpose::Sweep)));
        }
    }
    steps(rows, 40)
}

#[test]
fn the_errors_of_a_chain_of_nights_add_up_to_no_step_and_seldom_hide_a_large_one() {
    let steps = |seed, planted| steps_in_a_chain(Machine { random: fastrand::Rng::with_seed(seed), planted });
    let false_alarms = (0..40).filter(|seed| !steps(*seed, 0.0).is_empty()).count();
    let found = (0..40).filter(|seed| steps(*seed, 0.4).contains(&30)).count();
    assert!(false_alarms <= 2 && found >= 30, "{false_alarms} false alarms, {found} found");
}

#[test]
fn no_step_is_read_between_days_that_have_no_revision_in_common() {
    let machine = Machine { random: fastrand::Rng::with_seed(1), planted: 0.0 };
    assert_eq!(steps_over_two_days(machine, &[]), [0; 0]);
}

#[test]
fn a_reference_beside_each_run_brings_out_a_step_that_drift_hides() {
    let rows = |is_paired: bool| {
        let mut machine = Machine { random: fastrand::Rng::with_seed(1), planted: 0.06 };
        let rows = (0..60).map(|position| {
            let slowness = (0.3 * normal(&mut machine.random)).exp();
            let mut runs = machine.runs(position, slowness, 1, Purpose::Sweep);
            for run in &mut runs {
                let metrics = [("t".into(), 2.0 * slowness)].into();
                run.beside = is_paired.then(|| Box::new(Beside { commit: "0".into(), metrics }));
            }
            row(position, &Setup::default(), runs)
        });
        rows.collect()
    };
    // The step is three times the noise, so its range may end a commit or two later.
    assert!(matches!(steps(rows(true), 60)[..], [30..=32]));
    assert_eq!(steps(rows(false), 60), [0; 0]);
}

#[test]
fn a_large_step_shows_among_three_commits_that_each_had_a_shard() {
    let mut machine = Machine { random: fastrand::Rng::with_seed(1), planted: 1.0 };
    let mut rows = Vec::new();
    for (index, own) in (0..).zip(28..=30) {
        let setup = Setup::default().with_shard(Shard { index, count: 3, range: String::new(), own: [own; 2] });
        for position in 28..=own {
            rows.push(row(position, &setup, machine.runs(position, 1.0, index.into(), Purpose::Sweep)));
        }
    }
    assert_eq!(steps(rows, 3), [30]);
}
