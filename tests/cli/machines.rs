//! Each machine is a series of its own, with its own steps and its own alarm.

use std::fs;

use serde_json::{Value, json};

use crate::project::*;
use crate::verdicts::page_data;

/// The sixth commit costs half as much again, but only on the machine `b`.
fn history() -> Project {
    let mut project = Project::empty();
    for index in 0..10 {
        let on_b = if index < 5 { 30 } else { 45 };
        project.commit(
            &format!("change {index}"),
            &[("a", "cost 10"), ("b", &format!("cost {on_b}")), ("n", &index.to_string())],
        );
    }
    project
}

fn sweep(project: &Project, machine: &str, flags: &str) -> Outcome {
    let line = format!(
        r"sweep --runs 1 --run-cmd 'cat $(printenv KIND)' --regex 'cost=cost (\S+)' --machine {machine} {flags}"
    );
    Outcome::from(project.command(&line).env("KIND", machine)).expect(0)
}

fn steps(project: &Project, found: &Value) -> Value {
    let of_cost = found["change_points"].as_array().unwrap().iter().filter(|step| step["metric"] == "cost");
    of_cost.map(|step| json!([step["machine"], project.index_of(step["commit"].as_str().unwrap())])).collect()
}

#[test]
#[ignore = "slow"]
fn merged_machines_keep_their_figures_their_steps_and_their_alarms() {
    let project = history();
    for machine in ["b", "a"] {
        sweep(&project, machine, &format!("--since-last --from @0 --out ../{machine}"));
    }
    project.run("merge ../a ../b").expect(0);
    assert_eq!(project.column("machine"), [["a"; 10], ["b"; 10]].concat());
    assert_eq!(project.column("cost"), [&["10"; 10][..], &["30"; 5], &["45"; 5]].concat());

    let report = project.run("report --fail-on-regression --json").expect(1).says("cost on b").json();
    assert_eq!(
        [steps(&project, &report), steps(&project, &report["regressions"])],
        [json!([["b", 5]]), json!([["b", 5]])]
    );
    project.run("report --format markdown").expect(0).says("| change 5 | cost | no step | +50.0% |");
    project.run("report --format bencher").expect(0).says("custom on a").says("custom on b");
    let page = page_data(&project);
    assert_eq!(page["machines"][0], json!(["commit", "subject", "metric", "a", "b"]));
    assert_eq!([&page["metrics"][0]["title"], &page["metrics"][1]["title"]], ["cost on a", "cost on b"]);

    let elsewhere = Project::empty();
    fs::copy(project.out().join("results.csv"), elsewhere.path("results.csv")).unwrap();
    elsewhere.run("import ../results.csv --out llamatrack-results").expect(0);
    assert_eq!(steps(&project, &elsewhere.run("report --json").json()), json!([["b", 5]]));
}

#[test]
fn machines_that_share_a_folder_each_start_where_they_ended() {
    let project = history();
    sweep(&project, "a", "--since-last --from @0 --to @3");
    sweep(&project, "b", "--since-last --from @0 --to @1").says("starts a new series");
    for machine in ["a", "b"] {
        sweep(&project, machine, "--since-last --to @4");
    }
    assert_eq!(project.column("cost"), [["10"; 5], ["30"; 5]].concat());
}

#[test]
fn the_shards_of_two_named_machines_are_not_tied_to_each_other() {
    let project = history();
    for (machine, index) in [("a", 0), ("a", 1), ("b", 0), ("b", 1)] {
        sweep(&project, machine, &format!("--shard {index}/2"));
    }
    assert_eq!(project.column("cost"), [&["10"; 10][..], &["30"; 5], &["45"; 5]].concat());
}

#[test]
fn a_runner_with_a_new_host_name_carries_on_the_series_of_its_hardware() {
    let project = history();
    let night = r"sweep --since-last --runs 1 --run-cmd 'cat a' --regex 'cost=cost (\S+)'";
    project.run(&format!("{night} --to @0 --machine yesterday")).expect(0);
    project.run(&format!("{night} --to @2")).expect(0).says("carrying on the series of yesterday");
    assert_eq!(project.column("machine"), ["yesterday"; 3]);
}
