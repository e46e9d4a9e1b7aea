//! Culprits and open ranges together explain the difference between the ends, and blame nobody else.

use serde_json::Value;

use crate::bisect::{SHELL, culprits};
use crate::project::*;

fn reasons(json: &Value) -> Vec<&str> {
    json["unresolved"].as_array().unwrap().iter().map(|open| open["reason"].as_str().unwrap()).collect()
}

#[test]
fn what_a_merge_adds_beyond_its_branch_is_named_or_left_open() {
    // The branch alone adds 10%. The cost doubles only where `left` and `right` meet.
    let script = "c=100; [ -e small ] && c=110; [ -e left ] && [ -e right ] && c=$((c * 2)); echo cost $c";
    let mut project = Project::empty();
    project.commit("start", &[("run.sh", script)]);
    project.git(&["checkout", "--quiet", "-b", "topic"]);
    project.commit("small", &[("small", "")]);
    project.commit("right", &[("right", "")]);
    project.git(&["checkout", "--quiet", "master"]);
    project.commit("left", &[("left", "")]);
    project.git(&["merge", "--quiet", "--no-ff", "--message", "merge", "topic"]);
    project.commits.push(project.git(&["rev-parse", "HEAD"]));

    let json = project.run(&format!("bisect --good @0 {SHELL} --json")).expect(0).json();
    let named = culprits(&project, &json);
    let is_merge_open = json["unresolved"].as_array().unwrap().iter().any(|open| open["bad"] == project.commits[4]);
    assert!(named.contains(&vec![1]), "{named:?}");
    assert!(named.contains(&vec![4]) || is_merge_open, "the doubling is lost: {named:?}, {:?}", reasons(&json));
    let markdown = project.run("report --format markdown").expect(0).stdout;
    let row = format!("| {:.9} | merge | cost | +100.0% |", project.commits[4]);
    assert!(markdown.contains(&row), "{markdown}");
}

#[test]
#[ignore = "slow"]
fn small_changes_before_at_and_after_a_seam_are_not_called_no_change() {
    let mut project = Project::llama(&["TOKEN_MS 100.0", "TOKEN_MS 104.0"]);
    // From here on the tree needs another shape of synthetic model.
    project.write(&[("llama.cpp", "// MEM_REQ_EVAL\n")]);
    project.turn("TOKEN_MS 108.16");
    project.turn("TOKEN_MS 112.49");
    let json = project.run("bisect --good @0 --synth width=64,layers=2 --json").json();
    assert_eq!(json["verdict"], "inconclusive");
    assert!(!reasons(&json).is_empty());
}

#[test]
#[ignore = "slow"]
fn a_cell_that_stays_open_is_reported_beside_the_culprit_of_another() {
    let mut project = Project::empty();
    for index in 0..7 {
        let creeping = format!("cost {}", 100.0 * 1.03f64.powi(index));
        let stepping = if index < 3 { "cost 100" } else { "cost 110" };
        project.commit("change", &[("creeping", &creeping), ("stepping", stepping)]);
    }
    let suite = "regex = { cost = 'cost (\\S+)' }\n\
                 [workload.creeping]\nrun-cmd = 'cat creeping'\n[workload.stepping]\nrun-cmd = 'cat stepping'\n";
    project.write(&[("llamatrack.toml", suite)]);

    let outcome = project.run("bisect --good @0 --json").expect(0);
    assert_eq!(culprits(&project, &outcome.json()), [[3]]);
    assert!(outcome.stdout.contains(r#""slope""#), "the slope of 19% is in no open range");
    project.run("bisect --good @0").expect(0).says("still open");
}

#[test]
#[ignore = "slow"]
fn the_search_goes_on_past_a_culprit_that_was_reverted() {
    let mut project = Project::empty();
    for index in 0..33 {
        match index {
            0 => project.commit("start", &[("run.sh", "echo cost 10")]),
            5 => project.commit("slow", &[("run.sh", "echo cost 13")]),
            20 => project.commit("Revert \"slow\"", &[("run.sh", "echo cost 10")]),
            26 => project.commit("slow again", &[("run.sh", "echo cost 13.1")]),
            _ => project.commit("notes", &[("notes", &index.to_string())]),
        }
    }
    let line = format!("bisect --good @0 {SHELL}");
    let named = culprits(&project, &project.run(&format!("{line} --json")).expect(0).json());
    assert!(named.contains(&vec![26]), "{named:?}");
    if named.contains(&vec![5]) {
        project.run(&line).expect(0).says(&project.commits[20][..9]);
    }
}

/// The culprits of a history whose cost is at each of these levels for so many commits, and what is said of them.
fn named_among(pieces: &[(usize, f64)]) -> (Vec<Vec<usize>>, String) {
    let project = Project::shell(&Vec::from_iter(pieces.iter().flat_map(|(count, cost)| vec![*cost; *count])));
    let outcome = project.run(&format!("bisect --good @0 {SHELL} --metric cost --json")).expect(0);
    (culprits(&project, &outcome.json()), outcome.stdout)
}

#[test]
fn a_step_that_a_later_commit_mends_gives_way_to_the_one_that_the_ends_show() {
    let (named, said) = named_among(&[(3, 1000.0), (5, 2000.0), (4, 1000.0), (3, 1200.0)]);
    assert_eq!(named, [[12]]);
    assert!(said.contains("made a step of +100.0% too"), "{said}");
}

#[test]
fn a_mend_is_found_behind_other_steps_and_where_costs_add() {
    let behind_a_speed_up = [(3, 1000.0), (4, 2000.0), (3, 1800.0), (2, 900.0), (3, 1200.0)];
    let behind_a_rise_and_a_fall = [(2, 1000.0), (3, 2000.0), (3, 2600.0), (2, 2000.0), (2, 1000.0), (3, 1200.0)];
    let after_the_culprit = [(3, 1000.0), (9, 2000.0), (3, 2300.0), (3, 1300.0)];
    for pieces in [&behind_a_speed_up[..], &behind_a_rise_and_a_fall, &after_the_culprit] {
        assert_eq!(named_among(pieces).0, [[12]], "{pieces:?}");
    }
}

#[test]
fn a_mend_may_take_two_commits_undo_two_steps_or_lie_between_two() {
    let in_two_commits = [(3, 1000.0), (5, 2000.0), (2, 1500.0), (2, 1000.0), (3, 1200.0)];
    let of_two_steps = [(3, 1000.0), (2, 1300.0), (4, 1600.0), (3, 1000.0), (3, 1400.0)];
    let between_two_steps = [(3, 1000.0), (6, 1300.0), (3, 1000.0), (3, 1600.0)];
    for pieces in [&in_two_commits[..], &of_two_steps, &between_two_steps] {
        assert_eq!(named_among(pieces).0, [[12]], "{pieces:?}");
    }
}

#[test]
fn a_step_behind_a_mend_in_part_is_named_too() {
    let (named, _) = named_among(&[(3, 1000.0), (6, 2000.0), (3, 1100.0), (3, 1400.0)]);
    assert_eq!(named, [[3], [12]]);
}

#[test]
fn a_step_that_a_later_commit_mends_in_part_stays_the_culprit() {
    let (named, said) = named_among(&[(3, 1000.0), (5, 2000.0), (7, 1200.0)]);
    assert_eq!(named, [[3]]);
    assert!(said.contains("the two together leave +20.0%"), "{said}");
}

#[test]
#[ignore = "slow"]
fn a_clear_speed_up_is_no_regression_but_is_not_called_no_change() {
    let project = Project::shell(&[20.0, 20.0, 10.0, 10.0]);
    let line = format!("bisect --good @0 {SHELL}");
    let text = project.run(&line).expect(3).says("-50.0%").stdout;
    assert!(!text.to_lowercase().contains("no change"), "{text}");
    assert_eq!(project.run(&format!("{line} --json")).expect(3).json()["verdict"], "no-change");
}

/// What a bisect for failures names, if `run.sh` exits with each of `codes` in turn.
fn failures_named(codes: &[u8], commands: &str) -> Vec<Vec<usize>> {
    let mut project = Project::empty();
    for (index, code) in codes.iter().enumerate() {
        project.commit("change", &[("run.sh", &format!("exit {code} # {index}"))]);
    }
    culprits(&project, &project.run(&format!("bisect --good @0 --metric failure {commands} --json")).json())
}

#[test]
#[ignore = "slow"]
fn a_run_that_exits_with_125_is_skipped() {
    let commands = "--run-cmd 'sh run.sh'";
    assert_eq!(failures_named(&[0, 0, 125, 125, 0, 1, 1], commands), [[5]]);
    assert_eq!(failures_named(&[0, 125, 1], commands), [[1, 2]]);
}

#[test]
#[ignore = "slow"]
fn a_build_that_exits_with_125_is_skipped() {
    let commands = "--build-cmd 'sh run.sh' --run-cmd true";
    assert_eq!(failures_named(&[0, 0, 125, 125, 0, 1, 1], commands), [[5]]);
    assert_eq!(failures_named(&[0, 125, 1], commands), [[1, 2]]);
}

/// A fake llama.cpp whose `TOKEN_MS` can use `OFFSET`: how far `hot` lies behind the start of a cache line.
/// `COLD` is code in front of it that never runs.
/// `noise()` is within 1% of 1.
pub fn with_addresses(knobs: &[&str]) -> Project {
    let functions = "#include \"ggml.h\"\n\
                     #ifndef COLD\n#define COLD\n#endif\n\
                     __attribute__((aligned(64))) void cold(void) { COLD; }\n\
                     void hot(void) {}\n\
                     #define OFFSET ((size_t)hot % 64)\n\
                     static double noise(void) { srand(getpid()); return 1 + (rand() % 201 - 100) / 1e4; }\n";
    let source = include_str!("../../fixtures/fake-llama/main.c").replace("#include \"ggml.h\"\n", functions);
    let mut project = Project::llama(&[]);
    project.write(&[("main.c", &source)]);
    knobs.iter().for_each(|knobs| project.turn(knobs));
    project
}

#[test]
fn a_step_that_is_only_code_layout_accuses_nobody() {
    let figure = "TOKEN_MS noise() * (OFFSET > 16 ? 11 : 10)";
    let project = with_addresses(&[figure, &format!("{figure} ; COLD revision += 3")]);
    let json = project.run("bisect --good @0 --synth tiny --min-effect 8 --json").expect(3).json();
    assert_eq!(json["builds"], 2);
}

#[test]
fn a_true_step_of_the_same_size_is_named_with_no_further_build() {
    let project = with_addresses(&["TOKEN_MS noise() * 10", "TOKEN_MS noise() * 11 ; COLD revision += 3"]);
    let json = project.run("bisect --good @0 --synth tiny --min-effect 8 --json").expect(0).json();
    assert_eq!((culprits(&project, &json), &json["builds"]), (vec![vec![1]], &2.into()));
}

#[test]
fn a_commit_of_a_merged_branch_that_was_reverted_gives_way_to_the_one_that_lasts() {
    let mut project = Project::empty();
    let script = "c=100; [ -e early ] && c=120; [ -e late ] && c=120; echo cost $c";
    project.commit("start", &[("run.sh", script)]);
    project.git(&["checkout", "--quiet", "-b", "topic"]);
    project.commit("early", &[("early", "1")]);
    project.commit("notes", &[("topic", "")]);
    project.git(&["checkout", "--quiet", "master"]);
    project.git(&["merge", "--quiet", "--no-ff", "--message", "merge", "topic"]);
    (0..6).for_each(|index| project.commit("notes", &[("notes", &index.to_string())]));
    project.git(&["revert", "--no-edit", &project.commits[1]]);
    project.commit("late", &[("late", "1")]);
    let json = project.run(&format!("bisect --good @0 {SHELL} --json")).expect(0).json();
    assert_eq!(culprits(&project, &json), [[9]]);
}
