//! Commands that were written in a folder below the top of the repository.

use crate::project::*;

/// Only `sub/bench.sh` gets slower.
fn check(command: &str, flags: &str) -> Outcome {
    let mut project = Project::empty();
    let config = format!("run-cmd = '{command}'\nregex.cost = 'cost (\\S+)'");
    let same = "echo cost 10.00";
    project.commit(
        "older",
        &[("bench.sh", same), ("top.sh", same), ("sub/bench.sh", same), ("sub/llamatrack.toml", &config)],
    );
    project.commit("newer", &[("sub/bench.sh", "echo cost 20.00")]);
    Outcome::from(project.command(&format!("check --baseline @0 {flags}")).current_dir(project.repo().join("sub")))
}

#[test]
fn a_path_that_is_another_file_from_the_top_is_refused_with_a_remedy_that_works() {
    check("sh ./bench.sh", "").expect(128).says("run-cmd names ./bench.sh").says("`cd sub && `");
    check("true", "--run-cmd 'sh bench.sh'").expect(128).says("run-cmd names bench.sh");
    check("cd sub && sh ./bench.sh", "").expect(1);
    check("cd . && sh ./bench.sh", "").expect(0);
}

#[test]
fn a_path_from_the_top_is_run_from_there() {
    check("sh sub/bench.sh", "").expect(1);
    check("sh top.sh", "").expect(0).says("run-cmd runs at the top of the repository, and not in sub");
}

#[test]
fn init_in_a_subfolder_writes_commands_that_build_and_run_there() {
    let mut project = Project::empty();
    let makefile = "bench:\n\techo 'exit 0' > bench && chmod +x bench\n";
    project.commit("only", &[("Makefile", "all:\n\tfalse\n"), ("my sub/Makefile", makefile)]);
    let in_subfolder = |line: &str| Outcome::from(project.command(line).current_dir(project.repo().join("my sub")));
    in_subfolder("init").expect(0);
    in_subfolder("sweep --worktree --runs 1 --out ../llamatrack-results").expect(0);
    assert_eq!(project.column("status"), ["ok"]);
}

#[test]
fn a_file_of_the_subfolder_that_the_command_does_not_read_is_no_reason_to_refuse() {
    check("sh top.sh | tee /dev/stderr > bench.sh # not ./bench.sh", "").expect(0);

    let mut project = Project::empty();
    project.commit("only", &[("make.sh", "true"), ("ci/make.sh", "false"), ("ci/suite.toml", "run-cmd = 'true'")]);
    project.run("sweep --runs 1 --config ci/suite.toml --build-cmd 'sh make.sh'").expect(0);
    assert_eq!(project.column("status"), ["ok"]);
}
