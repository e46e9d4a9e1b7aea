use crate::bisect::SHELL;
use crate::project::*;

#[test]
#[ignore = "slow"]
fn compare_gives_the_figures_and_tells_the_three_cases_apart() {
    let project = Project::llama(&["", "", "TOKEN_MS 12.0", BROKEN]);
    let json = project.run("compare @0 @2 --synth tiny --json").expect(0).json();
    assert_eq!((&json["direction"], &json["metrics"]["token_ms"]["b"]), (&"regression".into(), &12.0.into()));
    assert!(json["interval"][0].as_f64().unwrap() > 0.19 && json["interval"][1].as_f64().unwrap() < 0.21);
    assert!(json["metrics"]["peak_rss_kb"]["a"].is_number());
    project.run("compare @2 @0 --synth tiny").expect(0).says("is better than").says(" to 100 tokens/s");
    project.run("compare @0 @1 --synth tiny").expect(3).says("no change of 5% or more");
    project.run("compare @2 @2 --synth tiny --metric wall_s").expect(3).says("identical code");
    project.run("compare @0 @3 --synth tiny").expect(4).says("build-failed");
}

#[test]
#[ignore = "slow"]
fn check_judges_uncommitted_work_and_leaves_it_alone() {
    let project = Project::shell(&[10.0]);
    let check = || project.run(&format!("check --baseline HEAD {SHELL}"));
    check().expect(0);
    project.write(&[("run.sh", ". ./untracked"), ("untracked", "echo cost 11.0")]);
    let before = files(&project.repo().join(".git"));
    check().expect(1).says("cost moves by +10.0%");
    project.write(&[("untracked", "echo cost 10.1")]);
    check().expect(0);
    std::fs::remove_file(project.repo().join("run.sh")).unwrap();
    check().expect(1).says("run-failed");
    assert!(files(&project.repo().join(".git")) == before);
}

#[test]
fn any_error_of_check_aborts_git_bisect() {
    let project = Project::shell(&[10.0]);
    project.run("check --no-such-flag").expect(128);
    project.run("check --baseline nonsense").expect(128);
    project.run("check --help").expect(0);
    project.run(&format!("check {SHELL}")).expect(128).says("no uncommitted work").says("--baseline master");
}

#[test]
#[ignore = "slow"]
fn git_bisect_run_finds_the_slow_commit() {
    let slow = "TOKEN_MS 11.0";
    let project = Project::llama(&["", "", "", BROKEN, "", slow, slow, slow]);
    project.git(&["bisect", "start", &project.commits[7], &project.commits[0]]);
    project.git(&[
        "bisect",
        "run",
        env!("CARGO_BIN_EXE_llamatrack"),
        "check",
        "--baseline",
        &project.commits[0],
        "--synth",
        "tiny",
    ]);
    assert_eq!(project.git(&["rev-parse", "refs/bisect/bad"]), project.commits[5]);
}
