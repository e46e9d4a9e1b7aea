//! Uncommitted work is read alike from every form of git's index.

use crate::project::*;

const SUMS_FILES: &str = r"sweep --worktree --runs 1 --run-cmd 'echo cost $(cat near/a far/b near/new | tr -d \\n)' --regex 'cost=cost (\S+)'";

#[test]
fn edits_are_seen_and_absent_files_kept_with_a_sparse_or_split_index() {
    let forms: [&[&[&str]]; 4] = [
        &[&["sparse-checkout", "set", "--no-sparse-index", "near"]],
        &[&["sparse-checkout", "set", "--sparse-index", "near"]],
        &[&["update-index", "--split-index"]],
        &[&["config", "core.splitIndex", "true"], &["update-index", "--split-index"]],
    ];
    for form in forms {
        let mut project = Project::empty();
        project.commit("start", &[("near/a", "1"), ("far/b", "2")]);
        for command in form {
            project.git(command);
        }
        project.write(&[("near/a", "3"), ("near/new", "4")]);
        let before = files(&project.repo().join(".git"));
        project.run(SUMS_FILES).expect(0);
        assert_eq!(project.column("cost"), ["324"], "{form:?}");
        assert!(files(&project.repo().join(".git")) == before, "{form:?} wrote in .git");
    }
}

#[test]
fn a_damaged_index_is_named() {
    let mut project = Project::empty();
    project.commit("start", &[("near/a", "1")]);
    project.write(&[(".git/index", "this is no index, though it is long enough to be taken for one")]);
    project.run(SUMS_FILES).expect(1).says("cannot read the index").says("git status");
}
