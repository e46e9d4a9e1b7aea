//! Commits are tried in the order of their chances, which come from what they change.

use serde_json::Value;

use crate::bisect::{SHELL, culprits};
use crate::project::*;

/// Thirty-three commits. The cost rises at `culprit`, commit 7 is large, and commit 20 mentions a cache.
fn history(culprit: usize) -> Project {
    let mut project = Project::empty();
    for index in 0..33 {
        let script = format!("echo cost {}", if index < culprit { 10 } else { 15 });
        let notes = match index {
            7 => "many\n".repeat(3000),
            20 => "the KV Cache".to_owned(),
            _ => index.to_string(),
        };
        project.commit("change", &[("run.sh", &script), (&format!("notes/{index}"), &notes)]);
    }
    project
}

fn suspects(project: &Project, options: &str) -> Vec<(usize, f64)> {
    let json = project.run(&format!("bisect --good @0 {SHELL} {options} --dry-run --json")).expect(0).json();
    let suspect = |each: &Value| (project.index_of(each["commit"].as_str().unwrap()), each["chance"].as_f64().unwrap());
    json["suspects"].as_array().unwrap().iter().map(suspect).collect()
}

#[test]
fn a_large_commit_is_likeliest_unless_the_user_suspects_another() {
    let project = history(20);
    let usual = suspects(&project, "");
    assert_eq!((usual[0].0, usual.len()), (7, 32));
    assert!((usual.iter().map(|(_, chance)| chance).sum::<f64>() - 1.0).abs() < 1e-9);
    for text in ["'kv cache'", "notes/20"] {
        let (first, chance) = suspects(&project, &format!("--suspect {text}"))[0];
        assert!(first == 20 && chance > 0.5, "{first} has {chance}");
    }
    assert_eq!(suspects(&project, "--suspect nowhere"), usual);
}

#[test]
#[ignore = "slow"]
fn a_right_guess_saves_builds_and_a_wrong_one_costs_at_most_two() {
    for (culprit, most_builds) in [(20, 4), (3, 2 + 5 + 2)] {
        let project = history(culprit);
        let line = format!("bisect --good @0 {SHELL} --build-cmd true --suspect 'kv cache' --json");
        let json = project.run(&line).expect(0).json();
        assert_eq!(culprits(&project, &json), [[culprit]]);
        assert!(json["builds"].as_u64().unwrap() <= most_builds, "{} builds", json["builds"]);
    }
}

#[test]
fn an_open_range_names_suspects_and_calls_none_a_finding() {
    let line = format!("bisect --good @0 {SHELL} --budget 0.001");
    let project = history(20);
    let text = project.run(&line).expect(4).stdout;
    assert!(text.contains(&format!("worth a look, by its diff alone: {}", &project.commits[7][..9])), "{text}");
    assert!(!text.contains("found"), "{text}");
}
