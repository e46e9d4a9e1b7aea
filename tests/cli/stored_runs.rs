//! Stored runs are used only while they measure the same thing, and the user hears when they are.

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

fn stored_runs(json: &Value) -> u64 {
    json["stored_runs"]["count"].as_u64().unwrap_or(0)
}

/// Nine commits whose cost steps at commit 2 in case `a`, and at commit 7 in case `b`. The ends are the same in both.
/// The case, and a factor for all costs, come from a file that only the script names.
struct TwoCases(Project);

impl TwoCases {
    fn new() -> Self {
        let mut project = Project::empty();
        let (settings, left) = (outside(&project, "settings.sh"), outside(&project, "runs-left"));
        // The run that finds none left kills llamatrack.
        let script = format!(
            "n=$(cat {left}); echo $((n - 1)) > {left}\n\
             [ $n != 0 ] || {{ kill -9 $(cat {}); sleep 60; }}\n\
             . {settings}; echo cost $(($(cat $CASE) * FACTOR))",
            outside(&project, "pid")
        );
        for index in 0..9 {
            let [a, b] = [2, 7].map(|step| if index < step { "1000" } else { "1300" });
            project.commit("change", &[("run.sh", &script), ("a", a), ("b", b), ("notes", &index.to_string())]);
        }
        project.write(&[("../runs-left", "-1")]);
        Self(project)
    }

    fn set(&self, case: &str, factor: u32) {
        self.0.write(&[("../settings.sh", &format!("CASE={case} FACTOR={factor}"))]);
    }

    fn call(&self, line: &str) -> Value {
        let outcome = self.0.run(&format!("{line} {SHELL} --json"));
        assert!([0, 3].contains(&outcome.code), "{}", outcome.stderr);
        outcome.json()
    }

    /// Starts `line`, and has it killed in the last but one of the runs that it needs.
    fn kill_near_the_end(&self, line: &str) {
        let runs = new_runs(&self.call(&format!("{line} --out ../rehearsal")));
        self.0.write(&[("../runs-left", &(runs - 2).to_string())]);
        let mut child = self.0.spawn(&format!("{line} {SHELL}"));
        self.0.write(&[("../pid", &child.id().to_string())]);
        assert_eq!(child.wait().unwrap().code(), None);
    }

    fn costs(&self) -> Vec<u32> {
        self.0.column("cost").iter().map(|cost| cost.parse().expect(cost)).collect()
    }
}

#[test]
fn a_finished_bisect_is_measured_anew_and_its_rows_keep_only_the_new_runs() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    assert_eq!(culprits(&cases.0, &cases.call("bisect --good @0")), [[2]]);
    cases.set("b", 2);
    let again = cases.call("bisect --good @0");
    assert_eq!((culprits(&cases.0, &again), stored_runs(&again)), (vec![vec![7]], 0));
    let costs = cases.costs();
    assert_eq!([costs[0], costs[costs.len() - 1]], [2000, 2600]);
}

#[test]
#[ignore = "slow"]
fn a_finished_comparison_is_measured_anew_on_its_cached_builds() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    assert_eq!(cases.call("compare @1 @2")["verdict"], "found");
    cases.set("b", 1);
    let again = cases.call("compare @1 @2");
    assert_eq!((&again["verdict"], &again["builds"], stored_runs(&again)), (&"no-change".into(), &0.into(), 0));
    assert_eq!(cases.costs(), [1000, 1000]);
}

#[test]
fn a_killed_bisect_carries_on_while_its_runs_hold_and_says_how_old_they_are() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    cases.kill_near_the_end("bisect --good @0");
    let resumed = cases.call("bisect --good @0");
    assert_eq!(culprits(&cases.0, &resumed), [[2]]);
    assert!(stored_runs(&resumed) >= 4 && !resumed["stored_runs"]["oldest"].is_null(), "{resumed}");
    assert_eq!(stored_runs(&cases.call("bisect --good @0")), 0);
}

#[test]
fn a_killed_bisect_starts_over_if_its_runs_no_longer_hold() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    cases.kill_near_the_end("bisect --good @0");
    cases.set("b", 1);
    let resumed = cases.call("bisect --good @0");
    assert_eq!((culprits(&cases.0, &resumed), stored_runs(&resumed)), (vec![vec![7]], 0));
}

#[test]
#[ignore = "slow"]
fn a_killed_comparison_carries_on_on_a_slower_day_and_no_row_pools_the_two_days() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    cases.kill_near_the_end("compare @1 @2");
    cases.set("a", 2);
    let resumed = cases.0.run(&format!("compare @1 @2 {SHELL}")).expect(0).says("+30.0%").says("stored runs");
    assert!(!resumed.stderr.contains("starts over"), "{}", resumed.stderr);
    assert_eq!(cases.costs(), [2000, 2600]);
}

#[test]
fn a_repeated_sweep_checks_a_few_rows_and_measures_all_again_if_they_have_moved() {
    let cases = TwoCases::new();
    let sweep = |case: &str, factor: u32, runs: u32| {
        cases.set(case, factor);
        let made = new_runs(&cases.call(&format!("sweep --runs {runs}")));
        assert_eq!(cases.0.column("runs"), vec![runs.to_string(); 9]);
        (made, cases.costs())
    };
    let stepping_at =
        |step: usize, factor: u32| Vec::from_iter((0..9).map(|at| factor * if at < step { 1000 } else { 1300 }));
    // The search that confirms the step adds to the sweep's own 18 runs.
    let (made, costs) = sweep("a", 1, 2);
    assert!((19..=40).contains(&made) && costs == stepping_at(2, 1), "{made} {costs:?}");
    let (checks, costs) = sweep("a", 1, 2);
    assert!((6..=9).contains(&checks) && costs == stepping_at(2, 1), "{checks} {costs:?}");
    assert_eq!(sweep("b", 1, 2).1, stepping_at(7, 1));
    let steps = cases.call("sweep --runs 2")["change_points"].to_string();
    assert!(steps.contains(&cases.0.commits[7]) && !steps.contains(&cases.0.commits[2]), "{steps}");
    assert_eq!(sweep("b", 2, 3).1, stepping_at(7, 2));
}

#[test]
fn a_repeated_sweep_finds_an_edit_that_moves_only_a_row_of_no_note() {
    let mut project = Project::empty();
    let script = outside(&project, "bench.sh");
    (0..12).for_each(|index| project.commit("change", &[("run.sh", &format!("sh {script} {index}"))]));
    let cost_after = |text: &str| {
        project.write(&[("../bench.sh", text)]);
        project.run(&format!("sweep --runs 1 {SHELL}")).expect(0);
        project.column("cost").remove(3)
    };
    assert_eq!(cost_after("echo cost 100"), "100");
    // On a loaded machine its turn may come only in a later call.
    assert!((0..9).any(|_| cost_after("[ $1 = 3 ] && echo cost 200 || echo cost 100") == "200"));
}

#[test]
#[ignore = "slow"]
fn rows_that_are_too_slow_to_check_at_once_are_checked_in_turn() {
    let mut project = Project::empty();
    let script = outside(&project, "bench.sh");
    (0..5).for_each(|index| project.commit("change", &[("run.sh", &format!("sh {script} {index}; echo cost 1"))]));
    let slow_rows = format!("case $1 in 1|3) echo $1 >> {}; sleep 2 ;; esac", outside(&project, "checked"));
    for text in ["true", &slow_rows, &slow_rows] {
        project.write(&[("../bench.sh", text)]);
        project.run(&format!("sweep --runs 1 {SHELL}")).expect(0);
    }
    let checked = fs::read_to_string(project.path("checked")).unwrap();
    assert!(["1\n3\n", "3\n1\n"].contains(&checked.as_str()), "{checked}");
}

#[test]
fn a_later_comparison_does_not_enter_a_sweeps_rows() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    cases.call("sweep --runs 1 --from @1 --to @2");
    cases.set("a", 2);
    cases.call("compare @1 @2");
    assert_eq!((cases.costs(), cases.0.column("runs")), (vec![1000, 1300], vec!["1".to_owned(); 2]));
}

#[test]
#[ignore = "slow"]
fn what_failed_on_a_machine_that_has_been_mended_is_tried_again() {
    for (step, code) in [("build", 1), ("run", 127), ("run", 125)] {
        let project = Project::shell(&[10.0, 20.0]);
        let needs = |own: &str| if own == step { format!("test -e \"$LIBRARY\" || exit {code}") } else { ":".into() };
        let line = format!("--build-cmd '{}' --run-cmd '{}; sh run.sh' {COST} --json", needs("build"), needs("run"));
        let call = |command: &str| {
            Outcome::from(project.command(&format!("{command} {line}")).env("LIBRARY", project.path("library")))
        };
        call("sweep --runs 1");
        assert_ne!(call("bisect --good @0 --out ../bisected").json()["verdict"], "found");
        project.write(&[("../library", "")]);
        call("sweep --runs 1").expect(0);
        assert_eq!([project.column("cost"), project.column("note")], [["10", "20"], ["", ""]], "{step} {code}");
        assert_eq!(culprits(&project, &call("bisect --good @0 --out ../bisected").json()), [[1]], "{step} {code}");
    }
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
#[ignore = "slow"]
fn a_fresh_search_does_not_carry_on_a_killed_one() {
    let cases = TwoCases::new();
    cases.set("a", 1);
    cases.kill_near_the_end("compare @1 @2");
    assert_eq!(stored_runs(&cases.call("compare @1 @2 --fresh")), 0);
}
