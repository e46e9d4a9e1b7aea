//! A bisect narrows with shorter runs, and reports only what the user's own settings show.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::project::*;

const BISECT: &str = "bisect --binaries ../releases --good b100 --bad b115 --json";

/// Sixteen releases of the stand-in for a GPU. `variables` gives those of each build.
fn releases(speed_up: u32, variables: impl Fn(u32) -> &'static str) -> Project {
    let project = Project::empty();
    let (bench, ledger) = (project.path("bench"), project.path("ledger"));
    Outcome::from(project.program("cc").arg(fixture("fake-llama/gpu_bench.c")).arg("-o").arg(&bench)).expect(0);
    project.run("model synth --synth tiny --output my.gguf").expect(0);
    for build in 100..116 {
        let program = project.path(&format!("releases/b{build}/llama-bench"));
        fs::create_dir_all(program.parent().unwrap()).unwrap();
        let all = format!("BUILD={build} SPEED_UP={speed_up} LEDGER={ledger:?} {}", variables(build));
        fs::write(&program, format!("#!/bin/sh\n{all} exec {bench:?} \"$@\"\n")).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    project
}

/// How many runs had each of `arguments`.
fn runs_with(project: &Project, arguments: &[&str]) -> usize {
    let ledger = fs::read_to_string(project.path("ledger")).unwrap();
    ledger.lines().filter(|run| arguments.iter().all(|words| format!("{run} ").contains(&format!(" {words} ")))).count()
}

/// Each culprit with its step in percent.
fn named(json: &Value) -> Vec<(&str, f64)> {
    let culprits = json["culprits"].as_array().unwrap().iter();
    culprits
        .map(|each| (each["commits"][0].as_str().unwrap(), (100.0 * each["change"].as_f64().unwrap()).round()))
        .collect()
}

#[test]
fn only_the_ends_run_the_whole_command_and_the_culprit_is_confirmed_on_its_own_row() {
    let project = releases(400, |build| if build >= 109 { "PROMPT_FACTOR=1.2 FROM_DEPTH=8192" } else { "" });
    let line = format!("{BISECT} --command 'llama-bench -m my.gguf -p 2048 -n 1024 -d 0,8192'");
    let json = project.run(&line).expect(0).says("runs and 1 minute").json();
    assert_eq!(named(&json), [("b109", 20.0)]);
    assert_eq!(json["culprits"][0]["metric"], "pp2048_d8192_token_ms");
    assert_eq!(runs_with(&project, &["-d 0,8192"]), 2);
    assert_eq!(runs_with(&project, &["-p 2048", "-n 0", "-d 8192"]) - runs_with(&project, &["-p 2048", "-r 1"]), 4);
    assert_eq!(project.column("commit"), ["b100", "b115"], "a short run has entered a row");
}

#[test]
#[ignore = "slow"]
fn a_step_that_short_runs_do_not_show_is_found_with_the_whole_workload() {
    let project = releases(100, |build| match build {
        ..104 => "",
        104..111 => "GENERATION_FACTOR=1.2",
        _ => "GENERATION_FACTOR=$(case \"$*\" in *'-r 1'*) echo 1.2;; *) echo 1.5;; esac)",
    });
    let line = format!("{BISECT} --command 'llama-bench -m my.gguf -p 0 -n 512'");
    let outcome = project.run(&line).expect(0).says("with the whole workload");
    assert_eq!(named(&outcome.json()), [("b104", 20.0), ("b111", 25.0)]);
}

#[test]
#[ignore = "slow"]
fn with_no_shorten_every_run_is_the_whole_command() {
    let project = releases(100, |build| if build >= 109 { "GENERATION_FACTOR=1.2" } else { "" });
    let line = format!("{BISECT} --no-shorten --command 'llama-bench -m my.gguf -p 0 -n 512'");
    let json = project.run(&line).expect(0).json();
    assert_eq!(named(&json), [("b109", 20.0)]);
    assert_eq!(json["runs"], runs_with(&project, &["-n 512"]));
    assert_eq!(runs_with(&project, &["-r 1"]), 0);
}

#[test]
fn a_dry_run_says_what_a_plain_step_will_cost() {
    let project = Project::shell(&[1.0; 17]);
    let json = project.run(&format!("bisect --good @0 {} --dry-run --json", crate::bisect::SHELL)).expect(0).json();
    assert_eq!(json["estimate"]["builds"], 6);
    assert!((6..=20).contains(&json["estimate"]["runs"].as_u64().unwrap()), "{json}");
}

#[test]
#[ignore = "slow"]
fn two_rows_that_moved_alike_each_get_their_own_culprit() {
    let project = releases(400, |build| match build {
        ..104 => "",
        104..111 => "GENERATION_FACTOR=1.2 TO_DEPTH=0",
        _ => "GENERATION_FACTOR=1.2",
    });
    let line = format!("{BISECT} --command 'llama-bench -m my.gguf -p 0 -n 1024 -d 0,8192'");
    let json = project.run(&line).expect(0).says("searching with shorter runs").json();
    let mut steps = named(&json);
    steps.sort_by_key(|(build, _)| *build);
    assert_eq!(steps, [("b104", 20.0), ("b111", 20.0)]);
}
