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

/// A clone that was made before `master` became slower and pull request 7, of two harmless commits, branched from it.
fn stale_clone() -> (Project, Project) {
    let mut upstream = Project::shell(&[100.0]);
    let clone = Project::empty();
    clone.git(&["remote", "add", "origin", upstream.repo().to_str().unwrap()]);
    clone.git(&["pull", "--quiet", "origin", "master"]);
    upstream.commit("slow down", &[("run.sh", "echo cost 130")]);
    upstream.git(&["checkout", "--quiet", "-b", "topic"]);
    ["one", "two"].iter().for_each(|text| upstream.commit("mend a typo", &[("README", text)]));
    upstream.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    upstream.git(&["checkout", "--quiet", "master"]);
    (upstream, clone)
}

#[test]
fn a_pull_request_is_not_blamed_for_what_the_local_master_lacks() {
    let (upstream, clone) = stale_clone();
    let before = files(&clone.repo().join(".git"));
    let base = || clone.run(&format!("compare master '#7' {SHELL} --json")).expect(3).json()["a"].clone();
    assert_eq!(base(), *upstream.commits[1]);
    upstream.git(&["merge", "--quiet", "--no-ff", "topic", "-m", "Merge pull request #7 from a/topic"]);
    assert_eq!(base(), *upstream.commits[1]);
    assert!(files(&clone.repo().join(".git")) == before);
    clone.git(&["fetch", "--quiet"]);
    assert_eq!(base(), *upstream.commits[1]);
}

#[test]
fn a_base_that_only_the_remote_has_is_built_as_trusted_code() {
    let (_upstream, clone) = stale_clone();
    let build = format!("echo >> {}; true", crate::stored_runs::outside(&clone, "builds"));
    let outcome = clone.run(&format!("compare master '#7' --build-cmd \"{build}\" {SHELL}")).expect(3);
    if crate::confinement::can_confine(&outcome) {
        assert_eq!(std::fs::read(clone.path("builds")).unwrap(), b"\n", "the base alone may write there");
    }
}

#[test]
fn a_pull_request_that_was_merged_by_fast_forward_is_not_judged_by_a_guess_at_its_start() {
    let (upstream, clone) = stale_clone();
    upstream.git(&["merge", "--quiet", "--ff-only", "topic"]);
    let refused = || clone.run(&format!("compare master '#7' {SHELL}")).expect(1).says("merged by fast-forward");
    refused();
    clone.git(&["pull", "--quiet", "origin", "master"]);
    refused().says(&format!("BASE...{:.9}", upstream.commits[3]));
}

#[test]
fn check_cannot_tell_in_a_shallow_clone_unless_the_baseline_is_an_ancestor() {
    let project = diverged();
    project.git(&["branch", "start", &project.commits[0]]);
    let url = format!("file://{}", project.repo().display());
    project.git(&["clone", "--quiet", "--depth=1", "--branch=topic", &url, "../shallow"]);
    project.git(&["-C", "../shallow", "fetch", "--quiet", "--depth=1", "origin", "master:master", "start:start"]);
    let check = |baseline: &str| project.run(&format!("check --repo ../shallow --baseline {baseline} {SHELL}"));
    check("master").expect(125).says("git fetch --unshallow");
    check("start").expect(0);
    project.git(&["-C", "../shallow", "bisect", "start"]);
    check("master").expect(1).says("+100.0%");
}

#[test]
fn an_explanation_says_which_base_it_took() {
    let mut project = diverged();
    project.git(&["checkout", "--quiet", "topic"]);
    project.commit("break it", &[("run.sh", "exit 1")]);
    project.run(&format!("explain master...topic {SHELL}")).expect(4).says("is where it branched from master");
}

#[test]
fn a_merge_that_is_not_yet_committed_is_not_blamed_for_what_it_brings() {
    let mut project = diverged();
    project.commit("slow down", &[("run.sh", "echo cost 200")]);
    project.git(&["checkout", "--quiet", "topic"]);
    project.git(&["merge", "--quiet", "--no-commit", "--no-ff", "master"]);
    let check = || project.run(&format!("check --baseline master {SHELL} --json"));
    assert_eq!(check().expect(0).json()["a"], *project.commits[3]);
    project.write(&[("run.sh", "echo cost 300")]);
    check().expect(1);
}
