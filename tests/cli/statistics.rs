//! Verdicts under what real machines do. The figures are planted, and the simulator has the error rates.

use serde_json::Value;

use crate::bisect::{SHELL, culprits};
use crate::project::*;

/// One commit for each level. Its benchmark is `script`, which sees the
/// commit's `level` and `index`, and in `n` how many runs came before this one.
pub fn planted(levels: &[i32], script: &str) -> Project {
    let mut project = Project::empty();
    for (index, level) in levels.iter().enumerate() {
        let count = r#"read n < "$STATE/runs"; echo $((n + 1)) > "$STATE/runs""#;
        let text = format!("level={level}; index={index}; {count}\n{script}\n");
        project.commit(&format!("step {index}"), &[("run.sh", &text)]);
    }
    std::fs::create_dir(project.path("state")).unwrap();
    std::fs::write(project.path("state/runs"), "0\n").unwrap();
    project
}

pub fn run(project: &Project, line: &str) -> Outcome {
    Outcome::from(project.command(&format!("{line} {SHELL} --json")).env("STATE", project.path("state")))
}

fn reasons(json: &Value) -> Vec<&str> {
    json["unresolved"].as_array().unwrap().iter().map(|open| open["reason"].as_str().unwrap()).collect()
}

#[test]
fn a_slow_first_run_of_each_build_does_not_hide_a_step() {
    let cold = r#"factor=3; [ -e "$STATE/$index" ] && factor=1; : > "$STATE/$index"; echo cost $((level * factor))"#;
    let project = planted(&[100, 100, 100, 100, 100, 110, 110, 110], cold);
    let json = run(&project, "bisect --good @0").expect(0).json();
    assert_eq!(culprits(&project, &json), [[5]]);
    assert!((json["culprits"][0]["change"].as_f64().unwrap() - 0.1).abs() < 1e-9, "{json}");
}

#[test]
#[ignore = "slow"]
fn a_slower_second_run_is_no_regression() {
    let project = planted(&[100, 100], "echo cost $((level + n % 2 * 8))");
    let json = run(&project, "check --baseline @0 --seed 1").expect(0).json();
    assert!(json["change"].as_f64().unwrap().abs() < 0.01, "{json}");
}

#[test]
#[ignore = "slow"]
fn runs_that_are_slow_more_often_are_a_regression_even_after_many_like_results() {
    let project = planted(&[0, 3], "echo cost $((n >= 20 && n / 2 * 7 % 10 < level ? 200 : 100))");
    let json = run(&project, "check --baseline @0 --seed 1").expect(1).json();
    assert!(json["change"].as_f64().unwrap() > 0.05, "{json}");
}

#[test]
fn a_step_in_noise_with_two_modes_is_named() {
    let project = planted(&[100, 100, 100, 120, 120], "echo cost $((n * n % 47 < 7 ? level * 13 : level * 10))");
    let json = run(&project, "bisect --good @0 --seed 1").expect(0).json();
    assert_eq!((culprits(&project, &json), reasons(&json)), (vec![vec![3]], vec![]));
}

#[test]
fn two_small_steps_that_could_be_layout_are_not_called_a_slope() {
    let project = planted(&[1000, 1065, 1134], "echo cost $((level + n * n % 21))");
    assert_eq!(reasons(&run(&project, "bisect --good @0 --seed 1").expect(4).json()), ["layout"]);
}

#[test]
fn a_step_between_two_commits_that_work_is_found_inside_a_broken_stretch() {
    let mut levels = [-1; 25];
    (levels[0], levels[7], levels[8], levels[24]) = (10, 10, 20, 20);
    let project = planted(&levels, "echo cost $level");
    assert_eq!(culprits(&project, &run(&project, "bisect --good @0").expect(0).json()), [[8]]);
}

#[test]
fn small_steps_that_a_culprit_leaves_over_are_reported() {
    let project = planted(&[1000, 1030, 1400, 1442], "echo cost $level");
    let json = run(&project, "bisect --good @0").expect(0).json();
    assert_eq!((culprits(&project, &json), reasons(&json).len()), (vec![vec![2]], 1));
}

#[test]
#[ignore = "slow"]
fn a_crash_in_some_runs_is_bisected_although_each_commit_passes_its_first() {
    let flaky = r#"echo >> "$STATE/$index"; tries=$(wc -l < "$STATE/$index")
[ $level = 0 ] || [ $((tries % 4)) = 1 ] || exit 1; echo cost 1"#;
    let project = planted(&[0, 0, 1, 1], flaky);
    let json = run(&project, "bisect --good @0 --metric failure").expect(0).json();
    assert_eq!(culprits(&project, &json), [[2]]);
}

#[test]
#[ignore = "slow"]
fn a_tree_that_crashes_in_most_runs_fails_the_check() {
    let project = planted(
        &[0, 1],
        r#"[ $level = 0 ] || { echo >> "$STATE/tries"; [ $(($(wc -l < "$STATE/tries") % 3)) = 2 ]; } || exit 1; echo cost 1"#,
    );
    run(&project, "check --baseline @0").expect(1).says("crash");
}

#[test]
fn a_plain_step_takes_one_run_for_each_halving_and_has_one_interval() {
    let levels: Vec<i32> = (0..17).map(|index| if index < 11 { 10_000 } else { 12_000 }).collect();
    let project = planted(&levels, "echo cost $((level + n * n % 97))");
    let json = run(&project, "bisect --good @0 --seed 1").expect(0).json();
    assert_eq!((culprits(&project, &json), &json["runs"]), (vec![vec![11]], &12.into()));
    let culprit = &json["culprits"][0];
    assert!(culprit["interval"].is_array());
    assert_eq!(culprit["metrics"]["cost"]["interval"], culprit["interval"], "{culprit}");
}

#[test]
fn a_creep_across_the_last_printed_digit_accuses_nobody() {
    let project = planted(&[1048, 1049, 1051, 1052], "echo cost 1.$(((level - 950) / 100))");
    let json = run(&project, "bisect --good @0").expect(4).says("last printed digit").json();
    assert!(culprits(&project, &json).is_empty());
    run(&project, "compare @1 @2").says("last printed digit");
}
