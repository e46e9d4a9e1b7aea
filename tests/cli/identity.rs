//! What is measured is what was asked for: the bytes that were hashed, built by today's tools, and left unchanged.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::project::*;

const PRINTS_BUILT: &str = r"--run-cmd 'echo cost $(cat built)' --regex 'cost=cost (\S+)'";

/// What one call of `sweep --json` did, and the cost that its newest row shows.
#[derive(Debug, PartialEq)]
struct Swept {
    builds: u64,
    runs: u64,
    cost: f64,
}

const fn measured(cost: f64) -> Swept {
    Swept { builds: 1, runs: 1, cost }
}

/// The stored row stands, after so many builds and one run to check it.
const fn reused(builds: u64, cost: f64) -> Swept {
    Swept { builds, runs: 1, cost }
}

fn swept(command: &mut Command, metric: &str) -> Swept {
    let json: Value = Outcome::from(command).expect(0).json();
    let cost = json["rows"][0]["metrics"][metric].as_f64().unwrap_or_else(|| panic!("{json}"));
    Swept { builds: json["builds"].as_u64().unwrap(), runs: json["runs"].as_u64().unwrap(), cost }
}

fn sweep_command(project: &Project, build: &str) -> Command {
    project.command(&format!("sweep --runs 1 --json --build-cmd '{build}' {PRINTS_BUILT}"))
}

/// Writes a script to a folder outside the repository, and returns a PATH that starts there.
fn install(project: &Project, name: &str, script: &str) -> String {
    let file = project.path("bin").join(name);
    fs::create_dir_all(project.path("bin")).unwrap();
    fs::write(&file, format!("#!/bin/sh\n{script}\n")).unwrap();
    Outcome::from(project.program("chmod").arg("+x").arg(file)).expect(0);
    format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap())
}

#[test]
fn a_file_that_is_saved_during_a_check_does_not_enter_the_build() {
    let mut project = Project::empty();
    project.commit("base", &[("cost", "10")]);
    project.write(&[("cost", "10.1")]);
    let line = format!(r#"check --baseline HEAD --build-cmd 'echo 99 > "$EDITED"; cp cost built' {PRINTS_BUILT}"#);
    Outcome::from(project.command(&line).env("EDITED", project.repo().join("cost"))).expect(0);
}

#[test]
fn a_huge_file_that_changes_during_a_check_is_an_error() {
    let mut project = Project::empty();
    project.commit("base", &[("built", "10")]);
    project.write(&[("weights", &"w".repeat(9 << 20))]);
    let line = format!(r#"check --baseline HEAD --build-cmd 'echo >> "$EDITED"' {PRINTS_BUILT}"#);
    let check = |edited: &str| Outcome::from(project.command(&line).env("EDITED", project.path(edited)));
    check("elsewhere").expect(0);
    check("repo/weights").says("weights changed after this command had started");
}

#[test]
fn a_variable_counts_if_it_is_known_or_the_command_mentions_it() {
    let mut project = Project::empty();
    project.commit("one", &[("build.sh", "env | sed -n 's/^RUSTFLAGS=//p; s/^GOAMD64=//p' > built")]);
    for (build, name) in [("sh build.sh", "RUSTFLAGS"), ("sh build.sh", "GOAMD64"), ("echo $LEVEL > built", "LEVEL")] {
        let sweep =
            |value: &str| swept(sweep_command(&project, build).env_remove("RUSTFLAGS").env(name, value), "cost");
        assert_eq!([sweep("1"), sweep("1"), sweep("2")], [measured(1.0), reused(1, 1.0), measured(2.0)], "{name}");
    }
}

#[test]
fn a_variable_that_only_the_trees_script_mentions_gives_a_new_build() {
    let mut project = Project::empty();
    project.commit("one", &[("build.sh", "echo $LEVEL > built")]);
    for level in [1.0, 2.0] {
        let mut command = sweep_command(&project, "sh ./build.sh");
        command.env("LEVEL", level.to_string()).args(["--out", &format!("../{level}")]);
        assert_eq!(swept(&mut command, "cost"), measured(level));
    }
}

#[test]
fn another_shell_or_night_is_the_same_setup_and_a_secret_is_not_stored() {
    let project = Project::shell(&[1.0]);
    let sweep = |job: &str| {
        let mut command = sweep_command(&project, r#"test -n "$PWD$API_TOKEN" && echo 1 > built"#);
        command.env("API_TOKEN", "hunter2hunter2").env("MAKEFLAGS", format!("-j{job} --jobserver-auth=fifo:{job}"));
        command.env("PATH", format!("{}:/nowhere/{job}", std::env::var("PATH").unwrap()));
        for name in ["GITHUB_RUN_ID", "SLURM_JOB_ID", "CARGO_BUILD_JOBS", "PWD", "SSH_TTY"] {
            command.env(name, job);
        }
        swept(&mut command, "cost")
    };
    assert_eq!([sweep("1"), sweep("2")], [measured(1.0), reused(1, 1.0)]);
    assert_eq!(project.rows().len(), 1);
    assert!(!files(&project.out()).values().any(|bytes| String::from_utf8_lossy(bytes).contains("hunter2")));
}

#[test]
fn a_program_or_an_outside_file_that_the_command_names_counts() {
    let project = Project::shell(&[1.0]);
    for build in ["generate", r#"sh "$TOOLS/generate""#] {
        let sweep = |cost: u32| {
            let path = install(&project, "generate", &format!("echo {cost} > built"));
            swept(sweep_command(&project, build).env("PATH", path).env("TOOLS", project.path("bin")), "cost")
        };
        assert_eq!([sweep(1), sweep(1), sweep(2)].map(|swept| swept.cost), [1.0, 1.0, 2.0], "{build}");
    }
}

#[test]
fn a_file_that_the_build_writes_is_no_part_of_the_setup() {
    let mut project = Project::empty();
    project.commit("one", &[("built", "1"), ("log.sh", r#"echo built >> "$1""#)]);
    for (build, log) in [(r#"echo built >> "$LOG""#, "a"), (r#"sh log.sh "$LOG""#, "b")] {
        let sweep = || swept(sweep_command(&project, build).env("LOG", project.path(log)), "cost");
        assert_eq!([sweep(), sweep()], [measured(1.0), reused(1, 1.0)], "{build}");
        assert_eq!(project.rows().iter().filter(|row| row["runs"] == "1").count(), if log == "a" { 1 } else { 2 });
    }
}

#[test]
fn nvcc_counts_only_where_an_option_asks_for_it() {
    let project = Project::llama(&[""]);
    let path = install(&project, "nvcc", r#"echo 'nvcc: NVIDIA (R) Cuda compiler driver'; echo "release $RELEASE""#);
    for (option, after_upgrade) in [("GGML_CUDA", measured(10.0)), ("OTHER", reused(0, 10.0))] {
        let sweep = |release: &str| {
            let mut command = project.command(&format!("sweep --synth tiny --runs 1 --json --build-option {option}"));
            swept(command.env("PATH", &path).env("RELEASE", release), "token_ms")
        };
        assert_eq!([sweep("12.4"), sweep("12.8")], [measured(10.0), after_upgrade], "{option}");
    }
}

#[test]
fn a_tool_that_is_replaced_during_a_build_stops_the_command() {
    let project = Project::shell(&[1.0]);
    let mut command = sweep_command(&project, "gfortran");
    command.env("PATH", install(&project, "gfortran", r##"[ -n "$1" ] || echo "# newer" >> "$0""##));
    Outcome::from(&mut command).expect(1).says("`gfortran` was replaced");
}

#[test]
fn every_run_finds_the_tree_as_it_was_built_and_where_it_was_built() {
    let build = "mkdir -p sub/empty; echo a > same; echo b > sub/gone; echo c > mode; ln -s same link; \
        touch -t 200001010000 same old; pwd > where";
    let run = r#"set -e
        test "$(cat where)" = "$(pwd)"
        test "$(cat same sub/gone link | tr -d '\n')" = aba
        test -d sub/empty -a ! -x mode -a ! -e added -a ! same -nt old
        echo z > same; touch -r old same
        rm -r sub link; chmod +x mode; mkdir -p added/deep link; chmod 555 added"#;
    for flag in ["", "--no-cache"] {
        let mut project = Project::empty();
        project.commit("one", &[("run.sh", run)]);
        let outcome = project.run(&format!("sweep --runs 3 {flag} --build-cmd '{build}' --run-cmd 'sh run.sh'"));
        assert_eq!(outcome.stderr.matches("a run changed its build").count(), 1, "{}", outcome.stderr);
        assert_eq!(["status", "runs", "note"].map(|column| project.column(column).concat()), ["ok", "3", ""]);
    }
}

#[test]
fn a_run_that_changes_nothing_gets_no_hint() {
    let project = Project::shell(&[1.0]);
    let outcome = project.run("sweep --runs 3 --build-cmd 'mkdir a; ln -s a b' --run-cmd 'sh run.sh'").expect(0);
    assert!(!outcome.stderr.contains("a run changed"), "{}", outcome.stderr);
}
