use serde_json::{Value, json};

use crate::history::shell;
use crate::project::*;

const COST: &str = r"--run-cmd 'echo cost $(($(cat own vendor/lib/cost vendor/lib/inner/cost | paste -sd+ -)))' --regex 'cost=cost (\S+)'";

/// A project whose second commit takes in all that `script` does in `vendor/lib`, which has the submodule `inner`.
/// There, `step COST SUBJECT` makes a commit.
fn bumped(script: &str, own_cost: &str) -> Project {
    let mut project = Project::empty();
    let step = r#"step() { echo $1 > cost; echo $2 > $2; git add -A; git commit -qm $2; }; "#;
    let start = r#"cd ..; top=$PWD
        for name in inner lib; do git init -q $name; (cd $name; step 10 first); done
        git -C lib submodule -q add "$top/inner" inner; git -C lib commit -qm nest
        cd repo; git submodule -q add "$top/lib" vendor/lib; git submodule -q update --init --recursive"#;
    shell(&project, &format!("{step}{start}"));
    project.commit("start", &[("own", "10\n")]);
    shell(&project, &format!("{step}cd vendor/lib; {script}"));
    project.commit("bump", &[("own", own_cost)]);
    project.commit("later", &[("other", "")]);
    project
}

fn only_culprit(project: &Project, more: &str) -> Value {
    let found = project.run(&format!("bisect @0 @2 --json {COST} {more}")).expect(0).json();
    assert_eq!(found["culprits"].as_array().unwrap().len(), 1, "{found}");
    assert_eq!(found["culprits"][0]["commits"], json!([project.commits[1]]));
    found["culprits"][0].clone()
}

fn inside(project: &Project, path: &str, subject: &str) -> Value {
    json!({ "path": path, "commits": [project.git(&["-C", path, "rev-parse", &format!("HEAD^{{/^{subject}}}")])] })
}

#[test]
fn a_culprit_that_moves_a_submodule_is_followed_to_the_commit_inside() {
    let project = bumped("step 10 a; step 10 b; step 40 slow; step 40 c", "10\n");
    let before = files(&project.repo().join(".git"));
    let culprit = only_culprit(&project, "--verify-revert");
    assert_eq!(culprit["submodule"], inside(&project, "vendor/lib", "slow"));
    assert!(culprit["touched"]["vendor/lib/slow"].is_array(), "{culprit}");
    assert_eq!(culprit["revert"]["outcome"], "cures");
    let commit = culprit["submodule"]["commits"][0].as_str().unwrap();
    let inside = format!("inside vendor/lib: {} slow", &commit[..9]);
    let report = std::fs::read_to_string(project.out().join("bisect.md")).unwrap();
    let first_bad = report.split_once("### First Bad Commit\n\n").unwrap().1;
    assert_eq!(first_bad.lines().nth(1), Some(format!("- {inside}").as_str()), "{report}");
    let told = project.run(&format!("bisect @0 @2 {COST}")).expect(0).stdout;
    let from_found = told.split_once("found: ").unwrap().1;
    assert_eq!(from_found.lines().nth(2).map(str::trim), Some(inside.as_str()), "{told}");
    assert_eq!(told.matches(&commit[..9]).count(), 1, "{told}");
    assert_eq!(files(&project.repo().join(".git")), before);
}

#[test]
#[ignore = "slow"]
fn the_search_goes_on_through_a_submodules_merges_and_its_own_submodules() {
    let project = bumped(
        "git checkout -qb side; step 10 a; (cd inner; step 10 x; step 40 slow; step 40 y); step 10 b; step 10 c
        git checkout -q -; git merge -q --no-ff side -m merge; step 10 d",
        "10\n",
    );
    assert_eq!(only_culprit(&project, "")["submodule"], inside(&project, "vendor/lib/inner", "slow"));
}

#[test]
#[ignore = "slow"]
fn commits_that_need_the_projects_own_adaptation_are_measured_with_it() {
    let project = bumped("step 10 a; step 10 new-interface; step 10 b; step 40 slow; step 40 c", "10 \n");
    let fits = r#"--build-cmd 'if test -e vendor/lib/new-interface; then grep " " own; else ! grep " " own; fi'"#;
    assert_eq!(only_culprit(&project, fits)["submodule"], inside(&project, "vendor/lib", "slow"));
}

#[test]
fn a_submodule_is_not_blamed_for_what_else_the_commit_changes() {
    let culprit = only_culprit(&bumped("step 10 a; step 10 b", "40\n"), "");
    assert!(culprit["submodule"].is_null() && culprit["notes"].to_string().contains("other changes"), "{culprit}");
}

#[test]
fn a_submodule_that_cannot_be_followed_leaves_the_culprit_and_says_why() {
    let culprit = only_culprit(&bumped("echo 40 > cost; git commit -qa --amend -m again", "10\n"), "");
    assert!(culprit["submodule"].is_null() && culprit["notes"].to_string().contains("another branch"), "{culprit}");
}

#[test]
fn a_build_can_ask_git_for_its_version_and_is_still_cached() {
    let mut project = bumped("step 10 a; git tag v7", "10\n");
    project.git(&["tag", "--annotate", "--message", "one", "v1", &project.commits[0]]);
    project.commit("the same files", &[]);
    let before = files(&project.repo().join(".git"));
    let asked = project.path("asked");
    let build = "git submodule update --init && echo $(git describe --dirty) $(git -C vendor/lib describe --tags) >> \"$ASKED\" \
        && git tag built && git status --short | cmp - /dev/null";
    for out in ["a", "b"] {
        let line =
            format!("sweep --from @1 --all-commits --runs 1 --out ../{out} --build-cmd '{build}' --run-cmd true");
        Outcome::from(project.command(&line).env("ASKED", &asked)).expect(0);
    }
    let mut versions = Vec::from_iter(std::fs::read_to_string(asked).unwrap().lines().map(String::from));
    // Each call makes one cached build of the user's command again, to see whether the cache still holds.
    assert_eq!(versions.len(), 3 + 1);
    versions.sort();
    versions.dedup();
    let described = |commit: &String| format!("{} v7", project.git(&["describe", commit]));
    assert_eq!(versions, Vec::from_iter(project.commits[1..].iter().map(described)));
    assert_eq!(files(&project.repo().join(".git")), before);
}

#[test]
#[ignore = "slow"]
fn a_submodule_is_not_blamed_where_it_builds_only_with_the_commits_other_changes() {
    let project = bumped("step 10 a; step 10 new-interface", "40 \n");
    let fits = r#"--build-cmd 'if test -e vendor/lib/new-interface; then grep " " own; else ! grep " " own; fi'"#;
    let culprit = only_culprit(&project, fits);
    assert!(culprit["submodule"].is_null() && culprit["notes"].to_string().contains("other changes"), "{culprit}");
}
