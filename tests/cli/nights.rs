//! A nightly sweep keeps to its anchors, and finishes the work on a regression.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::bisect::SHELL;
use crate::project::*;
use crate::statistics::{planted, run};

fn night(project: &Project, flags: &str) -> Value {
    project.run(&format!("sweep {SHELL} --runs 1 --since-last {flags} --json")).expect(0).json()
}

#[test]
fn every_night_measures_the_two_oldest_commits_and_the_last_of_the_night_before() {
    let project = Project::shell(&[100.0; 7]);
    night(&project, "--from @0 --to @3");
    for (to, expected) in [("@4", &[0, 1, 3, 4][..]), ("@6", &[0, 1, 4, 5, 6])] {
        assert_eq!(project.planned(&format!("sweep {SHELL} --since-last --to {to}")), expected);
        assert_eq!(night(&project, &format!("--to {to}"))["runs"], expected.len());
    }
    assert_eq!(project.column("commit"), project.commits);
}

#[test]
#[ignore = "slow"]
fn a_regression_is_bisected_explained_written_up_and_raised_once() {
    let project = Project::shell(&[100.0, 100.0, 100.0, 120.0, 120.0, 120.0]);
    // The memory of so small a process is no part of this.
    let alarm = || project.run("report --fail-on-regression --min-effect 19 --json");
    let issue = project.out().join("issue.md");
    night(&project, "--from @0 --to @1");
    assert!(alarm().expect(0).json()["issue"].is_null());

    let found = night(&project, "--to @4");
    assert_eq!(crate::bisect::culprits(&project, &found["bisects"][0]), [[3]]);
    let raised = alarm().expect(1).json();
    assert_eq!(raised["regressions"]["change_points"][0]["bisected"], true);
    assert_eq!(crate::verdicts::page_data(&project)["explanations"].as_array().unwrap().len(), 1);
    let text = fs::read_to_string(&issue).unwrap();
    let title = format!("# Regression: cost +20.0% since {:.9}\n", project.commits[3]);
    assert!(text.starts_with(&title) && text.contains("### First Bad Commit"), "{text}");

    assert_eq!(night(&project, "--to @5")["bisects"], Value::Array(Vec::new()));
    alarm().expect(0);
    assert!(!issue.exists());
}

#[test]
#[ignore = "slow"]
fn the_night_after_one_that_was_cut_short_bisects_its_regression_and_raises_the_alarm() {
    // The first two nights make 8 runs, so the next is the search's.
    let script = r#"[ $n = 8 ] && : > "$STATE/reached" && sleep 60; echo cost $level"#;
    let project = planted(&[100, 100, 100, 130, 130, 130, 130, 130], script);
    let night = |flags: &str| run(&project, &format!("sweep --runs 1 --since-last {flags}")).expect(0).json();
    let alarm = || project.run("report --fail-on-regression --min-effect 19");
    night("--from @0 --to @1");
    let mut cut_short = project.command(&format!("sweep {SHELL} --runs 1 --since-last --to @5"));
    let cut_short = cut_short.env("STATE", project.path("state")).stdout(Stdio::null()).stderr(Stdio::null());
    let mut cut_short = cut_short.spawn().unwrap();
    wait_until(|| project.path("state/reached").exists());
    kill("-INT", cut_short.id());
    cut_short.wait().unwrap();

    assert_eq!(crate::bisect::culprits(&project, &night("--to @6")["bisects"][0]), [[3]]);
    alarm().expect(1);
    night("--to @7");
    alarm().expect(0);
}

#[test]
fn an_issue_names_a_failure_and_a_slowdown_and_has_no_parts_of_another_projects_form() {
    let mut project = Project::shell(&[100.0, 100.0, 120.0, 120.0]);
    project.commit("broken", &[("run.sh", "exit 1")]);
    night(&project, "--from @0 --to @1");
    night(&project, "--to @4");
    project.run("report --fail-on-regression --min-effect 19").expect(1);
    let text = fs::read_to_string(project.out().join("issue.md")).unwrap();
    let [slower, broken] = [2, 4].map(|index| &project.commits[index][..9]);
    assert!(
        text.starts_with(&format!("# Regression: custom fails at {broken}; cost +20.0% since {slower}\n")),
        "{text}"
    );
    assert!(text.contains("### First Bad Commit"), "{text}");
    assert!(["Eval bug", "GGML", "### Models"].iter().all(|part| !text.contains(part)), "{text}");
    assert!(project.column("setup").iter().all(|setup| !setup.contains("shard")), "{:?}", project.column("setup"));
}
