//! History is the swept line: what else a results folder holds makes no step in it and is not exported as it.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::account::with_addresses;
use crate::bisect::SHELL;
use crate::project::*;
use crate::stored_runs::outside;

/// The commit and the size in percent of each step in `metric`.
fn steps(project: &Project, json: &Value, metric: &str) -> Vec<(usize, f64)> {
    let own = json["change_points"].as_array().unwrap().iter().filter(|step| step["metric"] == metric);
    let place_and_size = |step: &Value| {
        (project.index_of(step["commit"].as_str().unwrap()), (100.0 * step["change"].as_f64().unwrap()).round())
    };
    own.map(place_and_size).collect()
}

fn reported_steps(project: &Project, metric: &str) -> Vec<(usize, f64)> {
    steps(project, &project.run("report --json").expect(0).json(), metric)
}

/// The lowest, median and highest run of each figure of `metric` in the Bencher export.
fn exported(project: &Project, metric: &str) -> Vec<[f64; 3]> {
    let export = project.run("report --format bencher").expect(0).json();
    let figures = |cell: &Value| ["lower_value", "value", "upper_value"].map(|key| cell[metric][key].as_f64().unwrap());
    export.as_object().unwrap().values().map(figures).collect()
}

/// Sweeps six commits that cost 100, then six more that cost `later_cost` on a machine that has become 30% slower.
#[track_caller]
fn assert_steps_after_a_slower_day(later_cost: u32, expected: &[(usize, f64)]) {
    let mut project = Project::empty();
    for index in 0..12 {
        let cost = if index < 6 { 100 } else { later_cost };
        let script = format!("echo cost $(({cost} * $(cat {}))) # {index}", outside(&project, "slowness"));
        project.commit("change", &[("run.sh", &script)]);
    }
    fs::write(project.path("slowness"), "100").unwrap();
    project.run(&format!("sweep --to @5 {SHELL}")).expect(0);
    fs::write(project.path("slowness"), "130").unwrap();
    let sweep = project.run(&format!("sweep {SHELL} --json")).expect(0).json();
    assert_eq!(steps(&project, &sweep, "cost"), expected);
    assert_eq!(reported_steps(&project, "cost"), expected);
}

#[test]
fn a_sweep_that_is_extended_on_a_slower_day_has_no_step_there() {
    assert_steps_after_a_slower_day(100, &[]);
}

#[test]
fn a_true_step_where_a_sweep_was_extended_is_found_at_its_own_size() {
    assert_steps_after_a_slower_day(150, &[(6, 50.0)]);
}

#[test]
fn runs_of_other_layouts_are_not_mixed_into_the_figures() {
    let figure = |own: u32, other: u32| format!("TOKEN_MS noise() * (strstr(argv[0], \"/tree/\") ? {own} : {other})");
    let project = with_addresses(&[&figure(100, 50), &figure(110, 55)]);
    project.run("sweep --synth tiny").expect(0);
    let bisect = project.run("bisect --good @0 --synth tiny --json").expect(0).json();
    assert_eq!(bisect["verdict"], "found");
    let figures = exported(&project, "token_ms");
    assert!(figures.len() == 1 && figures[0].iter().all(|figure| (108.0..112.0).contains(figure)), "{figures:?}");
    let medians = project.column("eval token time");
    assert!(medians.len() == 2 && medians.iter().all(|median| median.parse::<f64>().unwrap() > 98.0), "{medians:?}");
}

#[test]
fn a_branch_that_was_only_compared_is_no_part_of_history() {
    let mut project = Project::shell(&[10.0; 6]);
    project.git(&["checkout", "--quiet", "-b", "experiment"]);
    project.commit("slow", &[("run.sh", "echo cost 20")]);
    project.git(&["checkout", "--quiet", "master"]);
    project.run(&format!("sweep {SHELL}")).expect(0);
    project.run(&format!("compare master experiment {SHELL}")).expect(0);
    assert_eq!(reported_steps(&project, "cost"), []);
    assert_eq!(exported(&project, "cost"), [[10.0; 3]]);
}

#[test]
fn warm_ups_are_not_counted_as_runs() {
    let mut project = Project::empty();
    for cost in [10, 20] {
        let script = format!("echo >> {}; echo cost {cost}", outside(&project, &format!("starts-{cost}")));
        project.commit("change", &[("run.sh", &script)]);
    }
    // The second call only checks that the stored runs still hold.
    for _ in 0..2 {
        project.run(&format!("sweep {SHELL} --runs 3")).expect(0);
    }
    assert_eq!(project.column("cost"), ["10", "20"]);
    assert_eq!(project.column("runs"), ["3", "3"]);
    for cost in [10, 20] {
        let starts = fs::read(project.path(&format!("starts-{cost}"))).unwrap().len();
        assert!(starts > 3, "there were only {starts} starts");
    }
}

#[test]
fn a_return_to_an_earlier_setup_is_a_seam_too() {
    let mut project = Project::llama(&["", ""]);
    project.write(&[GGMF]);
    project.turn("");
    project.write(&[GGJT]);
    project.turn("TOKEN_MS 20.0");
    project.turn("TOKEN_MS 20.0");
    project.run("sweep --synth tiny").expect(0);
    let is_seam: Vec<bool> = project.column("note").iter().map(|note| note.contains("seam: container")).collect();
    assert_eq!(is_seam, [false, false, true, true, false]);
    assert_eq!(reported_steps(&project, "token_ms"), []);
}

#[test]
fn an_imported_csv_beside_our_rows_makes_no_step_at_the_border_and_none_twice() {
    let slow = "TOKEN_MS 15.0";
    let project = Project::llama(&["", "", "", slow, slow, slow, slow, slow, slow]);
    project.run("sweep --synth tiny --to @5").expect(0);

    // Another machine, which takes three times as long, measured the commits after ours.
    let mut sheet = "commit,format,eval token time\n".to_owned();
    for commit in &project.commits[6..] {
        sheet += &format!("{commit},ggjt,45.0\n");
    }
    project.write(&[("../later.csv", &sheet)]);
    project.run("import ../later.csv --out llamatrack-results").expect(0);
    assert_eq!(reported_steps(&project, "token_ms"), [(3, 50.0)]);

    fs::copy(project.out().join("results.csv"), project.path("results.csv")).unwrap();
    project.run("import ../results.csv --out llamatrack-results").expect(0);
    assert_eq!(reported_steps(&project, "token_ms"), [(3, 50.0)]);
}

#[test]
#[ignore = "slow"]
fn a_sweep_of_format_1_that_was_cut_short_is_finished_with_every_old_run_kept() {
    let project = Project::empty();
    let whole = fs::read_to_string(fixture("results-v1/journal/20261226T041957Z-2afe6a19.jsonl")).unwrap();
    let start: String = whole.split_inclusive('\n').take(10).collect();
    project.write(&[("llamatrack-results/journal/old.jsonl", &start)]);
    let figures = || {
        let columns = ["commit", "setup", "status", "runs", "eval token time"];
        BTreeSet::from_iter(project.rows().iter().map(|row| columns.map(|name| row[name].clone())))
    };
    project.run("merge llamatrack-results").expect(0);
    let old = figures();
    assert_eq!(old.len(), 9);

    let outcome = project.run("demo --json").expect(0);
    assert_eq!(outcome.json()["rows"].as_array().unwrap().len(), 16);
    assert_eq!(fs::read_to_string(project.out().join("journal/old.jsonl")).unwrap(), start);
    assert!(figures().is_superset(&old));
}
