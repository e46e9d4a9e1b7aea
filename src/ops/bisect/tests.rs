//! Tests of merges, reverts, seams and suites, on a made-up history and machine.

use super::fake;
use crate::engine::fake::{FakeHistory, FakeRun, FakeRunner};
use crate::record::bisection::{Bisection, Verdict};
use crate::record::finding::Reason;
use crate::system::process::Cancel;

fn bisect(history: FakeHistory, commands: &[&str], cost: fn(&FakeRun<'_>) -> f64) -> Bisection {
    let folder = tempfile::tempdir().unwrap();
    fake::bisect(folder.path(), history, commands, &FakeRunner(&|run| Some(cost(run))), &Cancel::default(), 1).bisection
}

/// Each culprit with its step in percent.
fn named(bisection: &Bisection) -> Vec<(&str, f64)> {
    let culprits = bisection.culprits().into_iter();
    culprits
        .map(|(culprit, _)| (culprit.ends.newer.id.as_str(), (100.0 * culprit.change.unwrap().size).round()))
        .collect()
}

fn step(run: &FakeRun<'_>, letter: char, index: u64, factor: f64) -> f64 {
    if run.letter == letter && run.index >= index { factor } else { 1.0 }
}

fn with_merge_at_3() -> FakeHistory {
    FakeHistory { merge: Some((3, Box::new(FakeHistory::new('b', 4)))), ..FakeHistory::new('m', 6) }
}

#[test]
fn a_merge_that_its_branch_explains_is_not_named() {
    let found = bisect(with_merge_at_3(), &["run"], |run| step(run, 'm', 3, 1.5) * step(run, 'b', 2, 1.5));
    assert_eq!(named(&found), [("b2", 50.0)]);
}

#[test]
fn a_merge_is_named_for_what_its_branch_leaves_over() {
    let found = bisect(with_merge_at_3(), &["run"], |run| step(run, 'm', 3, 3.0) * step(run, 'b', 2, 1.5));
    assert_eq!(named(&found), [("b2", 50.0), ("m3", 100.0)]);
}

#[test]
fn a_merge_is_named_where_its_branch_alone_shows_nothing() {
    let found = bisect(with_merge_at_3(), &["run"], |run| step(run, 'm', 3, 1.5));
    assert_eq!(named(&found), [("m3", 50.0)]);
}

#[test]
fn a_step_that_was_reverted_gives_way_to_the_one_that_lasts() {
    let history = FakeHistory { revert: Some((2, 10)), ..FakeHistory::new('m', 14) };
    let found =
        bisect(history, &["run"], |run| if (2..10).contains(&run.index) { 1.5 } else { step(run, 'm', 11, 1.5) });
    assert_eq!(named(&found), [("m11", 50.0)]);
    assert!(found.notes().iter().any(|note| note.starts_with("m2 made a step")), "{:?}", found.notes());
}

#[test]
fn each_side_of_a_seam_is_searched_and_the_step_across_it_is_no_culprit() {
    let history = FakeHistory::new('m', 10).with_seam_at(5);
    let found =
        bisect(history, &["run"], |run| step(run, 'm', 2, 1.3) * step(run, 'm', 5, 4.0) * step(run, 'm', 8, 1.5));
    assert_eq!(named(&found), [("m2", 30.0), ("m8", 50.0)]);
    let open: Vec<_> =
        found.open_ranges().iter().map(|(range, open)| (range.ends.newer.id.as_str(), open.reason)).collect();
    assert_eq!(open, [("m5", Reason::Seam)]);
}

#[test]
fn a_cell_that_the_first_culprit_does_not_explain_is_searched_too() {
    let found = bisect(FakeHistory::new('m', 8), &["small", "large"], |run| match run.command {
        "large" => step(run, 'm', 2, 2.0),
        _ => step(run, 'm', 6, 1.3),
    });
    assert_eq!(named(&found), [("m2", 100.0), ("m6", 30.0)]);
    assert_eq!(found.culprits()[1].0.workload, "small");
}

#[test]
fn a_culprit_of_two_cells_is_named_once_with_its_step_in_each() {
    let found = bisect(FakeHistory::new('m', 8), &["small", "large"], |run| {
        step(run, 'm', 4, if run.command == "large" { 2.0 } else { 1.3 })
    });
    assert_eq!(named(&found), [("m4", 100.0)]);
    assert_eq!((100.0 * found.elsewhere(found.culprits()[0].0)[0].change.unwrap().size).round(), 30.0);
}

#[test]
fn a_suite_in_which_nothing_changes_has_no_culprit() {
    assert_eq!(bisect(FakeHistory::new('m', 8), &["small", "large"], |_| 1.0).verdict(), Verdict::NoChange);
}

#[test]
fn a_step_that_its_revert_takes_back_only_in_part_is_still_named() {
    let history = FakeHistory { revert: Some((2, 10)), ..FakeHistory::new('m', 14) };
    let found = bisect(history, &["run"], |run| step(run, 'm', 2, 1.4) * step(run, 'm', 10, 1.14 / 1.4));
    assert_eq!(named(&found), [("m2", 40.0)]);
}

#[test]
fn a_step_before_one_that_was_reverted_is_found() {
    let history = FakeHistory { revert: Some((6, 12)), ..FakeHistory::new('m', 14) };
    let found =
        bisect(history, &["run"], |run| step(run, 'm', 2, 1.2) * step(run, 'm', 6, 1.3) / step(run, 'm', 12, 1.3));
    assert_eq!(named(&found), [("m2", 20.0)]);
}
