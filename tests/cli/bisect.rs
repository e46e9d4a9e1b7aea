use serde_json::Value;

use crate::project::*;

pub const SHELL: &str = r"--run-cmd 'sh run.sh' --regex 'cost=cost (\S+)'";
const SLOW: &str = "TOKEN_MS 13.0";

pub fn culprits(project: &Project, json: &Value) -> Vec<Vec<usize>> {
    let indices = |culprit: &Value| {
        culprit["commits"].as_array().unwrap().iter().map(|id| project.index_of(id.as_str().unwrap())).collect()
    };
    json["culprits"].as_array().unwrap().iter().map(indices).collect()
}

#[test]
fn the_slow_commit_is_named_and_a_second_call_measures_it_again() {
    let project = Project::llama(&["", "", BROKEN, HANG, CRASH, "", "", SLOW, SLOW, SLOW]);
    let line = "bisect --good @0 --bad @9 --synth tiny --timeout 2";
    project
        .run(line)
        .expect(0)
        .says("change 7 (#107)")
        .says("test, 2023-11-21, PR #107")
        .says("Generation is 23% slower since b8 (")
        .says("100 to 76.9 tokens/s")
        .says(": 95% interval -23.");
    let json = project.run(&format!("{line} --json")).expect(0).json();
    assert_eq!((&json["verdict"], culprits(&project, &json)), (&"found".into(), vec![vec![7]]));
    assert!(json["runs"].as_u64().unwrap() > 0 && json["stored_runs"]["count"].as_u64().unwrap_or(0) == 0, "{json}");
    let [low, change, high] = ["interval/0", "change", "interval/1"]
        .map(|key| json.pointer(&format!("/culprits/0/{key}")).unwrap().as_f64().unwrap());
    assert!(low < change && (change - 0.3).abs() < 1e-9 && change < high);
    assert!(project.column("commit").contains(&project.commits[7]));
}

#[test]
#[ignore = "slow"]
fn every_candidate_is_named_when_the_culprit_does_not_build() {
    let project = Project::llama(&["", "", BROKEN, CRASH, SLOW, SLOW]);
    let json = project.run("bisect --good @0 --synth tiny --json").expect(0).json();
    assert_eq!(culprits(&project, &json), [[2, 3, 4]]);
}

#[test]
fn several_steps_are_all_found_in_the_direction_asked_for() {
    let project = Project::shell(&[10.0, 10.0, 15.0, 15.0, 15.0, 12.0, 12.0, 20.0, 20.0]);
    let find = |options: &str| {
        culprits(&project, &project.run(&format!("bisect --good @0 {SHELL} --json {options}")).expect(0).json())
    };
    assert_eq!(find(""), [[2], [7]]);
    assert_eq!(find("--find any"), [[2], [5], [7]]);
    assert_eq!(find("--find improvement --higher-is-better"), [[2], [7]]);
}

#[test]
#[ignore = "slow"]
fn no_change_says_what_is_ruled_out_and_which_way_the_ends_differ() {
    let project = Project::shell(&[10.0, 10.3, 10.3, 5.0]);
    project.run(&format!("bisect --good @0 --bad @2 {SHELL}")).expect(3).says("+3.0%").says("5% or more");
    project.run(&format!("bisect --good @0 --bad @2 {SHELL} --min-effect 2%")).expect(0).says("step 1");
    project.run(&format!("bisect --good @0 {SHELL}")).expect(3).says("the other way").says("--find improvement");
    project.run(&format!("bisect --good @2 --bad @0 {SHELL}")).expect(1).says("swapped");
    project.run(&format!("bisect --good @3 {SHELL}")).expect(1).says("same commit");
}

#[test]
fn a_slope_is_called_a_slope() {
    let project = Project::shell(&(0..16).map(|step| 100.0 * 1.02f64.powi(step)).collect::<Vec<_>>());
    let json = project.run(&format!("bisect --good @0 {SHELL} --json")).expect(4).json();
    assert_eq!(
        (&json["verdict"], &json["unresolved"][0]["reason"], culprits(&project, &json).len()),
        (&"inconclusive".into(), &"slope".into(), 0)
    );
}

#[test]
fn a_step_in_seeded_noise_is_found() {
    let project = Project::shell(&[10.0, 10.0, 10.0, 10.0, 10.0, 13.0, 13.0, 13.0]);
    // Each run takes the next figure of a recording of a busy machine.
    let noisy = r#"echo >> "$COUNTER"; awk -F, -v n=$(wc -l < "$COUNTER") -v c=$(sh run.sh | cut -c6-) "NR == n % 600 + 2 { print \"cost\", c * sqrt(\$2) }" "$TRACE""#;
    let mut bisect = project.command(&format!(
        r"bisect --good @0 --seed 1 --min-effect 15 --json --run-cmd '{noisy}' --regex 'cost=cost (\S+)'"
    ));
    bisect
        .env("COUNTER", project.path("counter"))
        .env("TRACE", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/noise/trace.csv"));
    assert_eq!(culprits(&project, &Outcome::from(&mut bisect).expect(0).json()), [[5]]);
}

#[test]
fn a_culprit_that_the_path_filter_would_skip_is_still_found() {
    let mut project = Project::llama(&[]);
    project.write(&[
        ("docs/tuning.txt", ""),
        ("Makefile", "main: main.c\n\t$(CC) -include docs/tuning.txt main.c -o main\n"),
    ]);
    (0..3).for_each(|_| project.turn(""));
    project.commit("docs", &[("README.md", "a")]);
    project.commit("tune", &[("docs/tuning.txt", "#define TOKEN_MS 13.0\n")]);
    project.commit("docs", &[("README.md", "b")]);
    (0..2).for_each(|_| project.turn(""));
    assert!(!project.planned("sweep").contains(&4));
    assert_eq!(culprits(&project, &project.run("bisect --good @0 --synth tiny --json").expect(0).json()), [[4]]);
    project.run("bisect --good @2 --bad @3 --synth tiny").expect(3).says("identical code").says("0 runs");
}

#[test]
fn a_merge_is_followed_into_its_branch() {
    let mut project = Project::shell(&[10.0, 10.0]);
    project.git(&["switch", "--quiet", "--create", "topic"]);
    [10, 20, 20].iter().enumerate().for_each(|(index, cost)| {
        project.commit("on the branch", &[("run.sh", &format!("echo cost {cost} # topic {index}"))])
    });
    project.git(&["switch", "--quiet", "master"]);
    project.commit("meanwhile", &[("other", "")]);
    project.git(&["merge", "--quiet", "--no-ff", "--message", "Merge topic", "topic"]);
    project.commit("later", &[("other", "x")]);
    for good in ["@0", "@2"] {
        let json = project.run(&format!("bisect --good {good} {SHELL} --json")).expect(0).says("Merge topic").json();
        assert_eq!(culprits(&project, &json), [[3]]);
    }
}

#[test]
#[ignore = "slow"]
fn a_new_meaning_of_the_metric_is_neither_blamed_nor_hides_a_step() {
    let mut project = Project::llama(&[]);
    project.write(&[("main.cpp", "predict time")]);
    // The seam is judged by wall time. Before it every run is plainly longer, so noise cannot blame it.
    (0..2).for_each(|_| project.turn("PREDICT ; TOKEN_MS 13.0 ; ALSO usleep(150000)"));
    project.write(&[("main.cpp", "")]);
    [BROKEN, "", "", SLOW, SLOW].iter().for_each(|knobs| project.turn(knobs));
    let json = project
        .run("bisect --good @0 --synth tiny --json")
        .expect(0)
        .says("in a new way, so the step to it was judged by run time")
        .json();
    assert_eq!(culprits(&project, &json), [[5]]);
    project
        .run("compare @1 @3 --synth tiny")
        .expect(0)
        .says("does not mean the same on both sides")
        .says("is better than");
}

#[test]
#[ignore = "slow"]
fn memory_and_failure_can_be_bisected() {
    let big = "MEMORY_MB 60";
    let project = Project::llama(&["MEMORY_MB 30", "MEMORY_MB 30", big, BROKEN, big, big, CRASH, CRASH]);
    let find = |options: &str| {
        culprits(&project, &project.run(&format!("bisect --good @0 --synth tiny --json {options}")).expect(0).json())
    };
    assert_eq!(find("--bad @5 --metric peak_rss_kb"), [[2]]);
    assert_eq!(find("--metric failure"), [[6]]);
    assert_eq!(find("--bad @3 --metric failure"), [[3]]);
    project.run("bisect --good @0 --bad @5 --synth tiny --metric failure").expect(3);
}

#[test]
#[ignore = "slow"]
fn with_no_metric_a_crash_and_a_rise_in_memory_are_both_named() {
    let big = "MEMORY_MB 200";
    let project = Project::llama(&["MEMORY_MB 30", "MEMORY_MB 30", big, big, CRASH]);
    let json = project.run("bisect --good @0 --synth tiny --json").expect(0).json();
    assert_eq!(culprits(&project, &json), [[4], [2]]);
    assert_eq!([&json["culprits"][0]["metric"], &json["culprits"][1]["metric"]], ["failure", "peak_rss_kb"]);
}

#[test]
#[ignore = "slow"]
fn a_neighbour_stands_in_for_a_broken_end_and_no_change_is_not_claimed_without_it() {
    let mut project = Project::empty();
    for (index, script) in ["exit 1", "echo cost 10", "echo cost 10", "echo cost 13"].iter().enumerate() {
        project.commit("change", &[("run.sh", &format!("{script} # {index}"))]);
    }
    let json = project.run(&format!("bisect --good @0 {SHELL} --json")).expect(0).json();
    assert_eq!(culprits(&project, &json), [[3]]);
    let note = json["notes"][0].as_str().unwrap();
    assert!(note.starts_with(&format!("{} stands in for an end", &project.commits[1][..9])), "{note}");

    let json = project.run(&format!("bisect --good @0 --bad @2 {SHELL} --json")).expect(4).json();
    let open = &json["unresolved"][0];
    assert_eq!((open["reason"].as_str().unwrap(), project.index_of(open["bad"].as_str().unwrap())), ("broken-end", 1));
}

#[test]
fn the_figures_are_searched_up_to_where_a_long_breakage_begins() {
    let mut project = Project::shell(&[10.0, 10.0, 10.0, 13.0]);
    for index in 4..11 {
        project.commit("change", &[("run.sh", &format!("exit 1 # {index}"))]);
    }
    let json = project.run(&format!("bisect --good @0 {SHELL} --json")).expect(0).json();
    assert_eq!(culprits(&project, &json), [[3], [4]]);
    assert_eq!(json["unresolved"], Value::Array(Vec::new()));
}

#[test]
fn a_stopped_bisect_says_what_is_left_and_carries_on() {
    let project = Project::shell(&[10.0, 10.0, 10.0, 20.0, 20.0, 20.0, 20.0, 20.0]);
    let line = r"bisect --good @0 --run-cmd 'sleep 0.2; sh run.sh' --regex 'cost=cost (\S+)' --json";
    project.run(&format!("{line} --budget 0.01")).expect(4).says("the budget ran out");
    let bisect = project.spawn(line);
    // The first call may have stored a run too, so a count of lines says little.
    let trials = |journal: &Vec<u8>| String::from_utf8_lossy(journal).matches(r#""purpose":"trial""#).count();
    wait_until(|| files(&project.out().join("journal")).values().map(trials).sum::<usize>() >= 4);
    kill("-INT", bisect.id());
    let output = bisect.wait_with_output().unwrap();
    let known: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert!(known["unresolved"][0]["why"].as_str().unwrap().contains("interrupted"), "{known}");
    let resumed = project.run(line).expect(0).json();
    assert_eq!(culprits(&project, &resumed), [[3]]);
    assert!(resumed["stored_runs"]["count"].as_u64().unwrap() >= 4, "{resumed}");
}

#[test]
fn a_skipped_end_is_not_sent_to_a_search_for_its_failure() {
    let mut project = Project::shell(&[1.0]);
    project.commit("skipped", &[("run.sh", "exit 125")]);
    for metric in ["failure", "cost"] {
        let outcome = project.run(&format!("bisect @0 @1 {SHELL} --metric {metric}")).expect(4);
        outcome.says("next: choose an end that is not skipped\n");
    }
    project.commit("broken", &[("run.sh", "exit 1")]);
    project.run(&format!("bisect @0 @2 {SHELL} --metric cost")).expect(4).says("with --metric failure");
}

#[test]
fn uncommitted_work_is_said_to_be_left_out() {
    let project = Project::shell(&[1.0, 1.0]);
    let warns = || project.run(&format!("bisect --good @0 {SHELL} --dry-run")).expect(0).stderr.contains("uncommitted");
    project.write(&[("notes.txt", "untracked")]);
    assert!(!warns());
    project.write(&[("run.sh", "echo cost 2")]);
    assert!(warns());
}
