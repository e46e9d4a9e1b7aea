//! A branch is judged by its own commits.

use crate::bisect::SHELL;
use crate::project::*;

/// `topic` makes nothing slower. After it branched, `master` became twice as fast.
fn diverged() -> Project {
    let mut project = Project::shell(&[100.0]);
    project.git(&["checkout", "--quiet", "-b", "topic"]);
    project.commit("mend a typo", &[("README", "text")]);
    project.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    project.git(&["checkout", "--quiet", "master"]);
    project.commit("speed up (#5)", &[("run.sh", "echo cost 50")]);
    project
}

#[test]
#[ignore = "slow"]
fn two_revisions_are_compared_as_they_are_and_three_dots_ask_for_the_merge_base() {
    let project = diverged();
    project.run(&format!("compare master topic {SHELL}")).expect(0).says("+100.0%").says("have diverged");
    project.run(&format!("compare master...topic {SHELL}")).expect(3).says("is where it branched from master");
    project.run(&format!("compare master...topic topic {SHELL}")).expect(2);
    let straight = project.run(&format!("compare master @0 {SHELL} --json")).expect(0).json();
    assert!(straight["lineage"].is_null() && straight["direction"] == "regression");
}

#[test]
fn a_pull_request_is_judged_against_its_base_before_and_after_it_is_merged() {
    let upstream = diverged();
    let project = Project::empty();
    project.git(&["remote", "add", "origin", upstream.repo().to_str().unwrap()]);
    project.git(&["pull", "--quiet", "origin", "master"]);
    let json = project.run(&format!("compare master '#7' {SHELL} --json")).expect(3).json();
    assert_eq!(json["a"], *upstream.commits[0]);
    project.run(&format!("compare master '#5' {SHELL}")).expect(0).says("-50.0%");
}

#[test]
fn check_judges_a_branch_by_its_own_commits_and_an_old_commit_as_it_is() {
    let project = diverged();
    let check = || project.run(&format!("check --baseline master {SHELL}"));
    project.git(&["checkout", "--quiet", "topic"]);
    check().expect(0).says("is where it branched from master");
    project.git(&["checkout", "--quiet", &project.commits[0]]);
    check().expect(1).says("+100.0%");
}
