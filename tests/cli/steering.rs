//! What the user already knows of a range.

use crate::project::*;

const BISECT: &str = r"bisect --json --run-cmd 'sh run.sh' --regex 'cost=cost (\S+)'";

fn indices(project: &Project, commits: &serde_json::Value) -> Vec<usize> {
    commits.as_array().unwrap().iter().map(|commit| project.index_of(commit.as_str().unwrap())).collect()
}

#[test]
fn of_several_ends_the_newest_good_and_the_oldest_bad_are_taken() {
    let project = Project::shell(&[1.0; 8]);
    assert_eq!(project.planned("bisect --run-cmd true --good @3 --good @1 --bad @5 --bad @7"), [3, 4, 5]);
}

#[test]
fn a_skipped_commit_is_never_measured_and_stays_a_suspect() {
    let project = Project::shell(&[10.0, 10.0, 10.0, 20.0, 20.0, 20.0, 20.0]);
    let stretch = format!("{}..{}", project.commits[2], project.commits[4]);
    let json = project.run(&format!("{BISECT} --good @0 --skip @2 --skip {stretch}")).expect(0).json();
    assert_eq!(indices(&project, &json["culprits"][0]["commits"]), [2, 3, 4, 5]);
    let measured: Vec<usize> = project.column("commit").iter().map(|commit| project.index_of(commit)).collect();
    assert!(measured.iter().all(|index| !(2..=4).contains(index)), "{measured:?}");

    let json = project.run(&format!("{BISECT} --good @0")).expect(0).json();
    assert_eq!(indices(&project, &json["culprits"][0]["commits"]), [3], "a skip is not stored");
}

#[test]
fn a_skipped_commit_is_not_taken_for_one_that_fails() {
    let project = Project::shell(&[1.0; 3]);
    project.run("bisect --run-cmd true --metric failure --good @0 --skip @2").expect(4).says("--skip");
}

#[test]
fn an_sbatch_value_with_a_space_stays_one_value_and_two_options_stay_two() {
    let project = Project::shell(&[1.0; 2]);
    project
        .run("sweep --run-cmd true --slurm 2 --dry-run --sbatch '--comment=two words' --sbatch '--mem=1G --time=5'")
        .expect(0)
        .says("#SBATCH --comment=\"two words\"\n#SBATCH --mem=1G --time=5\n");
}

#[test]
fn short_help_leaves_rare_flags_to_long_help() {
    let project = Project::empty();
    for command in ["sweep", "bisect", "compare", "check", "explain"] {
        let short = project.run(&format!("{command} -h")).expect(0).stdout;
        assert!(
            short.lines().count() <= 24
                && short.lines().all(|line| line.len() <= 80)
                && !short.contains("--card-memory"),
            "{short}"
        );
        project.run(&format!("{command} --help")).expect(0).says("--card-memory");
    }
}

#[test]
fn status_shows_a_command_while_it_runs_and_after_it_was_killed() {
    let mut project = Project::empty();
    project.commit("first", &[("run.sh", "test -e \"$MARK\" && sleep 600; touch \"$MARK\"")]);
    project.run("status").expect(1).says("no results folder");
    let mut sweep =
        project.spawn(&format!("sweep --run-cmd 'sh run.sh' --env 'MARK={}'", project.path("mark").display()));
    wait_until(|| project.run("status").stdout.contains("1 run made"));
    let status = || project.run("status --json").expect(0).json();
    assert_eq!(status()["running"], true);
    sweep.kill().unwrap();
    sweep.wait().unwrap();
    assert_eq!((&status()["running"], &status()["runs"]), (&false.into(), &1.into()));
    assert!(status()["command"].as_str().unwrap().contains("sweep --run-cmd"));
}

#[test]
#[ignore = "slow"]
fn a_patch_mends_the_commits_that_hide_a_culprit_and_no_others() {
    let mut project = Project::llama(&[""]);
    let main = include_str!("../../fixtures/fake-llama/main.c");
    project.write(&[("main.c", &main.replace("return 0;", "return 0"))]);
    project.turn("");
    project.write(&[("main.c", main)]);
    std::fs::write(project.path("mend.patch"), project.git(&["diff"])).unwrap();
    // The lines that it mends have moved by the next commit.
    project.write(&[("main.c", &format!("// New lines.\n\n{}", main.replace("return 0;", "return 0")))]);
    project.turn("TOKEN_MS 20.0");
    project.write(&[("main.c", main)]);
    project.turn("TOKEN_MS 20.0");

    let culprits = |outcome: Outcome| crate::bisect::culprits(&project, &outcome.json());
    assert_eq!(culprits(project.run("bisect --good @0 --json").expect(0)), [[1, 2, 3]]);
    let mended =
        project.run("bisect --good @0 --patch ../mend.patch --json").expect(0).says("applies to 2 of 4 commits");
    assert_eq!(culprits(mended), [[2]]);
    project.run("bisect --good @0 --patch main.c").expect(2).says("main.c cannot be used as --patch");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
fn status_names_the_command_that_is_running_although_a_later_one_has_ended() {
    let project = Project::shell(&[1.0]);
    let mut long = project.spawn("sweep --cache-dir ../other --run-cmd 'touch started; sleep 600'");
    wait_until(|| files(&project.path("other")).keys().any(|path| path.ends_with("started")));
    project.run("sweep --runs 1 --run-cmd true").expect(0);
    let status = project.run("status --json").expect(0).json();
    long.kill().unwrap();
    long.wait().unwrap();
    assert!(status["running"] == true && status["command"].as_str().unwrap().contains("sleep 600"), "{status}");
}
