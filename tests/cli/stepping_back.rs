//! A bisect that is given only its bad end.

use crate::bisect::{SHELL, culprits};
use crate::project::*;

/// One commit for each of `scripts`, made in one go.
fn history(scripts: impl Iterator<Item = String>) -> Project {
    let mut project = Project::empty();
    let commit = |(index, script): (usize, String)| {
        let script = format!("{script} # {index}");
        format!(
            "commit refs/heads/master\ncommitter test <test@example.invalid> {index} +0000\ndata 0\n\
             M 644 inline run.sh\ndata {}\n{script}\n",
            script.len()
        )
    };
    project.import(&scripts.enumerate().map(commit).collect::<String>());
    project
}

fn cost(cost: u32) -> String {
    format!("echo cost {cost}")
}

fn measured(project: &Project) -> Vec<usize> {
    project.column("commit").iter().map(|commit| project.index_of(commit)).collect()
}

#[test]
fn it_steps_back_only_until_it_is_better() {
    let project = history((0..200).map(|index| cost(if index < 180 { 10 } else { 13 })));
    let json = project.run(&format!("bisect --bad HEAD {SHELL} --json")).expect(0).json();
    assert_eq!(culprits(&project, &json), [[180]]);
    assert!(json["notes"].to_string().contains(&format!("back only to {:.9}", project.commits[167])), "{json}");
    let measured = measured(&project);
    assert!(measured.len() <= 8 && measured.iter().all(|index| *index >= 167), "{measured:?}");
}

#[test]
fn it_says_so_where_nothing_earlier_is_better() {
    let project = history((0..40).map(|index| cost(if index < 20 { 15 } else { 10 })));
    let tried = [31, 7, 0].map(|index| &project.commits[index][..9]);
    project.run(&format!("bisect --bad @39 {SHELL}")).expect(3).says("no earlier version that was tried");
    let report = project.run(&format!("bisect --bad @39 {SHELL} --json")).expect(3).stdout;
    assert!(report.contains(&tried.join(", ")), "{report}");
    project.run(&format!("bisect --bad @0 {SHELL}")).expect(1).says("nothing comes before");
}

#[test]
fn an_end_that_is_better_only_at_first_is_not_taken_for_good() {
    // The first stride reaches commit 31, whose first three runs are quick.
    let lucky = r#"echo >> "$RUNS"; [ $(wc -l < "$RUNS") -le 3 ] && echo cost 10 || echo cost 13"#;
    let script = |index| if index == 31 { lucky.to_owned() } else { cost(if index < 20 { 10 } else { 13 }) };
    let project = history((0..40).map(script));
    let mut command = project.command(&format!("bisect --bad HEAD {SHELL} --json"));
    let outcome = Outcome::from(command.env("RUNS", project.path("runs"))).expect(0);
    assert_eq!(culprits(&project, &outcome.json()), [[20]]);
}

#[test]
fn a_good_end_is_found_just_after_versions_that_are_too_old_to_run() {
    let script = |index| match index {
        ..100 => "exit 1".to_owned(),
        100..104 => cost(10),
        _ => cost(13),
    };
    let project = history((0..140).map(script));
    let json = project.run(&format!("bisect --bad HEAD {SHELL} --json")).expect(0).json();
    assert_eq!(culprits(&project, &json), [[104]]);
}

#[test]
fn neither_broken_versions_nor_slower_old_ones_hide_a_good_one() {
    let broken_at_two_strides = |index| match index {
        52 | 28 => "exit 1".to_owned(),
        _ => cost(if index < 15 { 10 } else { 20 }),
    };
    let fast_for_a_while = |index| {
        cost(if index < 40 {
            30
        } else if index < 48 {
            10
        } else {
            20
        })
    };
    for (project, culprit) in
        [(history((0..61).map(broken_at_two_strides)), 15), (history((0..61).map(fast_for_a_while)), 48)]
    {
        let json = project.run(&format!("bisect --bad HEAD {SHELL} --json")).expect(0).json();
        assert_eq!(culprits(&project, &json), [[culprit]]);
    }
}

#[test]
fn a_crash_is_followed_back_to_a_version_that_runs() {
    let project = history((0..30).map(|index| if index < 12 { cost(10) } else { "exit 1".to_owned() }));
    let json = project.run(&format!("bisect --bad HEAD {SHELL} --json")).expect(0).json();
    assert_eq!(culprits(&project, &json), [[12]]);
}

#[test]
fn a_spent_budget_gives_no_good_end_and_no_all_clear() {
    let project = history((0..30).map(|_| format!("sleep 0.2; {}", cost(10))));
    project.run(&format!("bisect --bad HEAD {SHELL} --budget 0.1")).expect(4).says("reached by stepping back");
}
