//! Stored runs are used only while they measure the same thing, and the user hears when they are.

use std::ffi::OsString;
use std::fs;

use serde_json::Value;

use crate::bisect::{SHELL, culprits};
use crate::project::*;

const COST: &str = r"--regex 'cost=cost (\S+)'";

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

/// The absolute path of a file beside the repository, as one word for a shell.
pub fn outside(project: &Project, name: &str) -> String {
    quoted(project.path(name).to_str().unwrap())
}

fn new_runs(json: &Value) -> u64 {
    json["runs"].as_u64().unwrap()
}

/// Bisects with the script `tools/my-bench`, corrects that, and bisects again.
/// `command` says how the script is started.
#[track_caller]
fn assert_corrected_script_is_measured(command: fn(&Project) -> String) {
    let mut project = Project::empty();
    for index in 0..5 {
        let wrong = if index < 1 { "cost 10" } else { "cost 13" };
        let right = if index < 3 { "cost 10" } else { "cost 13" };
        project.commit("change", &[("wrong", wrong), ("right", right), ("notes", &index.to_string())]);
    }
    project.write(&[("../tools/my-bench", "#!/bin/sh\ncat wrong\n")]);
    Outcome::from(project.program("chmod").args(["+x", "../tools/my-bench"])).expect(0);
    let mut path = OsString::from(project.path("tools"));
    path.push(":");
    path.push(std::env::var_os("PATH").unwrap());
    let bisect = || {
        let mut bisect =
            project.command(&format!("bisect --good @0 --run-cmd {} {COST} --json", quoted(&command(&project))));
        Outcome::from(bisect.env("PATH", &path).env("MY_BENCH", project.path("tools/my-bench"))).expect(0).json()
    };
    assert_eq!(culprits(&project, &bisect()), [[1]]);
    assert_eq!(new_runs(&bisect()), 0);
    project.write(&[("../tools/my-bench", "#!/bin/sh\ncat right\n")]);
    assert_eq!(culprits(&project, &bisect()), [[3]]);
}

#[test]
fn a_corrected_script_that_is_named_by_its_path_is_measured_again() {
    assert_corrected_script_is_measured(|project| format!("sh {}", outside(project, "tools/my-bench")));
}

#[test]
fn a_corrected_script_that_is_named_by_a_variable_is_measured_again() {
    assert_corrected_script_is_measured(|_| r#"sh "$MY_BENCH""#.into());
}

#[test]
fn a_corrected_script_that_is_found_on_the_path_is_measured_again() {
    assert_corrected_script_is_measured(|_| "my-bench".into());
}

#[test]
fn an_edited_prompt_file_is_measured_again() {
    let project = Project::llama(&[""]);
    let line = format!("sweep --synth tiny --runs 2 --json -- -f {}", outside(&project, "prompt.txt"));
    let sweep = |prompt: &str| {
        fs::write(project.path("prompt.txt"), prompt).unwrap();
        new_runs(&project.run(&line).expect(0).json())
    };
    assert!(sweep("a cat") >= 2);
    assert_eq!(sweep("a cat"), 0);
    assert!(sweep("a dog") >= 2, "the runs with the old prompt were used");
}

#[test]
fn another_device_or_library_path_gives_its_own_figures() {
    let mut project = Project::empty();
    let script =
        "case $LD_LIBRARY_PATH in *other*) l=5 ;; *) l=0 ;; esac; echo cost $((10 + 10 * CUDA_VISIBLE_DEVICES + l))";
    project.commit("start", &[("run.sh", script)]);
    let cost = |device: &str, libraries: &str| {
        let mut sweep = project.command(&format!("sweep {SHELL} --json"));
        sweep.env("CUDA_VISIBLE_DEVICES", device).env("LD_LIBRARY_PATH", project.path(libraries));
        Outcome::from(&mut sweep).expect(0).json()["rows"][0]["metrics"]["cost"].as_f64().unwrap()
    };
    assert_eq!([cost("0", "usual"), cost("1", "usual"), cost("0", "other")], [10.0, 20.0, 15.0]);
}

#[test]
fn a_file_that_the_command_itself_writes_does_not_stop_a_resume() {
    for exists_at_first in [false, true] {
        let project = Project::shell(&[10.0, 20.0]);
        if exists_at_first {
            fs::write(project.path("bench.log"), "an older line\n").unwrap();
        }
        let command = quoted(&format!("sh run.sh | tee -a {}", outside(&project, "bench.log")));
        let sweep = || new_runs(&project.run(&format!("sweep --run-cmd {command} {COST} --json")).expect(0).json());
        assert!(sweep() >= 6);
        assert_eq!([sweep(), sweep()], [0, 0], "{exists_at_first}");
    }
}

#[test]
fn a_verdict_that_rests_on_stored_runs_says_so_with_their_age() {
    for search in ["bisect --good @0", "compare @0 @1"] {
        let project = Project::shell(&[10.0, 20.0]);
        let line = format!("{search} {SHELL}");
        let first = project.run(&line).expect(0);
        assert!(!(first.stdout + &first.stderr).contains("stored runs"));

        let again = project.run(&line).expect(0).says("stored runs");
        let text = again.stdout + &again.stderr;
        let gives_age = |line: &str| line.contains("stored runs") && (line.contains(" ago") || line.contains(" old"));
        assert!(text.lines().any(gives_age), "{text}");

        let json = project.run(&format!("{line} --json")).expect(0).json();
        assert_eq!(new_runs(&json), 0);
        assert!(json["stored_runs"]["count"].as_u64().is_some_and(|count| count >= 2), "{}", json["stored_runs"]);
        assert!(!json["stored_runs"]["oldest"].is_null());
    }
}

/// Calls `command` three times, and gives the JSON of each. The newer commit's cost falls from 20 to the older
/// one's 10 after the first call, through a file that no command names. The second call has `fresh` added.
fn before_at_and_after_a_fresh_call(command: &str, fresh: &str) -> [Value; 3] {
    let mut project = Project::shell(&[10.0]);
    project.commit("reads a file", &[("run.sh", &format!("cat {}", outside(&project, "hidden")))]);
    project.write(&[("../fresh.toml", "fresh = true\n")]);
    let call = |cost: &str, flags: &str| {
        fs::write(project.path("hidden"), cost).unwrap();
        let outcome = project.run(&format!("{command} {SHELL} --json {flags}"));
        assert!([0, 3].contains(&outcome.code), "{}", outcome.stderr);
        outcome.json()
    };
    [call("cost 20", ""), call("cost 10", fresh), call("cost 10", "")]
}

const WAYS_TO_ASK_FOR_FRESH_RUNS: [&str; 2] = ["--fresh", "--config ../fresh.toml"];

#[test]
fn a_fresh_sweep_uses_no_stored_runs_and_the_stale_figure_stays_away() {
    for fresh in WAYS_TO_ASK_FOR_FRESH_RUNS {
        let calls = before_at_and_after_a_fresh_call("sweep", fresh);
        assert!(new_runs(&calls[1]) >= 6);
        let newest_cost = |json: Value| json["rows"].as_array().unwrap().last().unwrap()["metrics"]["cost"].as_f64();
        assert_eq!(calls.map(newest_cost), [20.0, 10.0, 10.0].map(Some), "{fresh}");
    }
}

#[test]
fn a_fresh_search_uses_no_stored_runs_and_the_stale_verdict_stays_away() {
    for search in ["bisect --good @0", "compare @0 @1"] {
        for fresh in WAYS_TO_ASK_FOR_FRESH_RUNS {
            let calls = before_at_and_after_a_fresh_call(search, fresh);
            assert_eq!(calls[1]["stored_runs"]["count"].as_u64().unwrap_or(0), 0);
            assert_eq!(
                calls.map(|json| json["verdict"].clone()),
                ["found", "no-change", "no-change"],
                "{search} {fresh}"
            );
        }
    }
}
