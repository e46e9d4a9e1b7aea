//! What users rely on from one release to the next.

use std::fs;

use regex::Regex;

use crate::project::*;
use crate::verdicts::assert_keeps_rows;

/// What the release that wrote `fixtures/results-v1` made of it.
fn snapshot(name: &str) -> String {
    fs::read_to_string(fixture("surface").join(name)).unwrap()
}

#[test]
fn a_results_folder_of_format_1_gives_the_same_rows_changes_and_exports() {
    let project = Project::empty();
    project.run(&format!("merge '{}'", fixture("results-v1").display())).expect(0);

    assert_keeps_rows(&project, "surface/results-v1.csv", "");

    // How sure a step is may be judged anew, but not where it is or how large.
    let mut changes = String::new();
    for change in project.run("report --json").expect(0).json()["change_points"].as_array().unwrap() {
        let names = ["workload", "metric", "previous", "commit", "bisected"].map(|key| change[key].to_string());
        let figures = ["before", "after", "change"].map(|key| format!("{:.4}", change[key].as_f64().unwrap()));
        changes += &format!("{} {}\n", names.join(" "), figures.join(" "));
    }
    assert_eq!(changes, snapshot("results-v1-changes.txt"));

    let bencher = project.run("report --format bencher").expect(0).json().to_string() + "\n";
    assert_eq!(bencher, snapshot("results-v1-bencher.json"));
    let pivot = project.run("report --format pivot").expect(0).stdout;
    assert_eq!(pivot, snapshot("results-v1-pivot.csv"));
}

fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn short_help_says_of_each_flag_what_long_help_begins_with() {
    let project = Project::empty();
    let row = Regex::new(r"(?m)^ +(--[a-z-]+(?: <\S+>)?) +([^\[\n]+)").unwrap();
    for command in ["demo", "load", "sweep", "bisect", "compare", "check", "explain"] {
        let short = project.run(&format!("{command} -h")).expect(0).stdout;
        let long = squeezed(&project.run(&format!("{command} --help")).expect(0).stdout);
        assert!(short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80), "{short}");
        assert!(row.is_match(&short), "{short}");
        for found in row.captures_iter(&short) {
            assert!(long.contains(&squeezed(&format!("{} {}", &found[1], &found[2]))), "{command}: {}", &found[0]);
        }
    }
    project.run("load -h").says("Send no more after this long");
}

#[test]
fn a_command_refuses_a_flag_that_it_would_not_use() {
    let project = Project::shell(&[1.0]);
    project.run("demo --dry-run --run-cmd true").expect(2).says("--run-cmd");
    project.run("check --dry-run --releases github").expect(128).says("--releases");
}

#[test]
fn a_bisect_takes_its_ends_as_arguments_or_as_flags() {
    let project = Project::shell(&[1.0; 5]);
    project.write(&[("llamatrack.toml", "run-cmd = 'true'\ngood = 'HEAD~4'\nbad = 'HEAD~2'\nno-shorten = true")]);
    assert_eq!(project.planned("bisect"), [0, 1, 2]);
    for ends in ["@1 @3", "@1 --bad @3", "--good @1 --bad @3 --no-shorten"] {
        assert_eq!(project.planned(&format!("bisect {ends}")), [1, 2, 3], "{ends}");
    }
    project.run("bisect @1 @3 --bad @4").expect(2);
}

/// Runs `line`, and checks its exit code and that the object at each pointer has the keys beside it.
#[track_caller]
fn assert_offers(project: &Project, line: &str, code: i32, promised: &[(&str, &str)]) {
    let json = project.run(&format!("{line} --json")).expect(code).json();
    for (pointer, keys) in promised {
        for key in keys.split(' ') {
            assert!(json.pointer(&format!("{pointer}/{key}")).is_some(), "`{line}` has no {pointer}/{key}");
        }
    }
}

#[test]
fn the_documented_json_keys_and_exit_codes_hold() {
    let project = Project::shell(&[10.0, 10.0, 10.0, 20.0, 20.0, 20.0]);
    let shell = crate::bisect::SHELL;
    let work = ("", "pairing builds runs build_s build_cpu_s csv stored_runs");
    let row = ("/rows/0", "commit status metrics format workload runs date subject setup note");
    assert_offers(&project, &format!("sweep {shell}"), 0, &[work, row, ("", "change_points slopes")]);
    let step = "commit metric change interval before after previous score bisected subject workload";
    assert_offers(&project, "report --format html", 0, &[("/change_points/0", step), ("", "slopes file")]);
    assert_offers(&project, "status", 0, &[("", "running")]);

    let verdict = ("", "verdict workload metric culprits unresolved change interval");
    let culprit = "commits untried change interval workload metric parent subject author date pr metrics touched \
                   log_lines revert other_cells notes";
    assert_offers(&project, &format!("bisect --good @0 {shell}"), 0, &[work, verdict, ("/culprits/0", culprit)]);
    assert_offers(&project, &format!("bisect --good @3 {shell}"), 3, &[verdict]);
    let open = ("/unresolved/0", "good bad commits reason why next workload");
    assert_offers(&project, &format!("bisect --good @1 {shell} --budget 0.001"), 4, &[verdict, open]);

    let pair =
        "verdict direction a b metric change interval identical why tests pairing devices crashes metrics workload";
    let compared = [
        ("", pair),
        ("/cells/0", pair),
        ("/metrics/cost", "a b change interval"),
        ("/tests/0", "metric label verdict"),
    ];
    assert_offers(&project, &format!("compare @0 @3 {shell}"), 0, &compared);
    assert_offers(&project, &format!("check --baseline @0 {shell}"), 1, &compared);
}
