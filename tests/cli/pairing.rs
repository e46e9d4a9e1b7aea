//! Lockstep and its proof, layouts, repeated measurements, and builds that are made ahead.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::project::{GGJT, Project, files, processes_in, wait_until};

/// One commit of the fake llama.cpp for each list of macros, which may call the functions of `work.h`.
fn working(knobs: &[&str]) -> Project {
    let mut project = Project::llama(&[]);
    let main =
        format!("#define _GNU_SOURCE\n#include \"work.h\"\n{}", include_str!("../../fixtures/fake-llama/main.c"));
    project.write(&[("work.h", include_str!("../../fixtures/fake-llama/work.h")), ("main.c", &main)]);
    knobs.iter().for_each(|knobs| project.turn(knobs));
    project
}

fn runs(project: &Project) -> Vec<Value> {
    let text: String =
        files(&project.out().join("journal")).values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|line| line.get("run").cloned()).collect()
}

/// Adds a commit that computes for `ms`, and whose figures are the arguments of `planted` in `work.h`.
fn plant(project: &mut Project, ms: u32, figures: &str) {
    let counter = project.path(&format!("runs-of-{}", project.commits.len()));
    project.turn(&format!("ALSO work({ms}, 0) ; TOKEN_MS planted(\"{}\", {figures})", counter.display()));
}

fn planted(figures: &[&str]) -> Project {
    let mut project = working(&[]);
    figures.iter().for_each(|figures| plant(&mut project, 0, figures));
    project
}

fn figures(project: &Project, column: &str) -> Vec<f64> {
    project.column(column).iter().map(|figure| figure.parse().unwrap()).collect()
}

/// The `token_ms` of each run of a commit in lockstep, whether it was used or only tried, in rising order.
fn in_lockstep(project: &Project, commit: usize) -> Vec<f64> {
    let is_wanted = |run: &&Value| run["pairing"] == "lockstep" && run["commit"]["id"] == project.commits[commit];
    let figure = |run: &Value| run["metrics"]["token_ms"].as_f64().unwrap();
    let mut figures = Vec::from_iter(runs(project).iter().filter(is_wanted).map(figure));
    figures.sort_by(f64::total_cmp);
    figures
}

fn middle(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

fn has_used_lockstep(project: &Project) -> bool {
    runs(project).iter().any(|run| run["pairing"] == "lockstep" && run["purpose"] != "proof")
}

const IN_LOCKSTEP: &str = "compare @0 @1 --metric token_ms --pairing lockstep --json";
const BY_DEFAULT: &str = "compare @0 @1 --metric token_ms --json";

#[test]
#[ignore = "slow"]
fn a_program_in_lockstep_reads_only_its_own_time() {
    let project = working(&["ALSO work(20, 0) ; TOKEN_MS elapsed_ms", "ALSO work(80, 0) ; TOKEN_MS elapsed_ms"]);
    project.run(IN_LOCKSTEP).expect(0);
    // With the other side's turns they would read five times as much and a quarter more, and more on a busy machine.
    let [older, newer] = [0, 1].map(|commit| middle(&in_lockstep(&project, commit)));
    assert!((18.0..27.0).contains(&older) && (75.0..97.0).contains(&newer), "{older} {newer}");
}

#[test]
#[ignore = "slow"]
fn lockstep_is_not_tried_where_runs_on_their_own_are_steady() {
    let project = planted(&["10, 0.004, 10, 0", "10, 0.002, 10, 0"]);
    let json = project.run(BY_DEFAULT).json();
    assert_eq!((&json["verdict"], &json["pairing"]), (&"no-change".into(), &"back-to-back".into()));
    assert!(runs(&project).iter().all(|run| run["purpose"] != "proof" && run["pairing"] != "lockstep"));
}

#[test]
#[ignore = "slow"]
fn noisy_runs_give_way_to_lockstep_that_agrees_with_them_and_is_steadier() {
    let project = planted(&["10, 0.4, 10.1, 0", "11, 0.1, 11.1, 0"]);
    let json = project.run(BY_DEFAULT).expect(0).json();
    assert_eq!((&json["direction"], &json["pairing"]), (&"regression".into(), &"lockstep".into()));
    let duelled = Vec::from_iter(runs(&project).into_iter().filter(|run| run["purpose"].get("duel").is_some()));
    assert!(duelled[..8].iter().all(|run| run["pairing"] != "lockstep"));
}

#[test]
#[ignore = "slow"]
fn lockstep_that_is_no_steadier_is_tried_and_not_used() {
    let project = planted(&["10, 0.2, 10, 0", "10, 0.2, 10, 0.2"]);
    let json = project.run(&format!("{BY_DEFAULT} --min-effect 25")).says("not in lockstep").json();
    assert_eq!(json["pairing"], "back-to-back");
    assert!(!in_lockstep(&project, 1).is_empty() && !has_used_lockstep(&project));
}

#[test]
#[ignore = "slow"]
fn lockstep_returns_after_one_stray_duel_has_failed_its_proof() {
    let mut project = planted(&["10, 0.4, 10, 0"]);
    let has_been_paired = format!("!access({:?}, F_OK)", project.path("runs-of-1.1"));
    plant(&mut project, 0, &format!("10, 0.1, {has_been_paired} ? 10 : 90, 0"));
    let json = project.run(BY_DEFAULT).says("not in lockstep").json();
    assert_eq!((&json["verdict"], &json["pairing"]), (&"no-change".into(), &"lockstep".into()));
}

#[test]
#[ignore = "slow"]
fn lockstep_that_was_asked_for_is_not_used_if_it_bends_a_change_or_slows_both_builds() {
    let cases = [
        (["10, 0, 9, 0", "20, 0, 20, 0"], "changes by +122.2% there, but by +100.0% in runs on their own"),
        (["10, 0, 15, 0", "20, 0, 30, 0"], "reads +50.0% there, against its runs on their own"),
    ];
    for (figures, why) in cases {
        let project = planted(&figures);
        assert_eq!(project.run(IN_LOCKSTEP).says(why).json()["pairing"], "back-to-back");
        assert!(!has_used_lockstep(&project), "{figures:?}");
    }
}

#[test]
#[ignore = "slow"]
fn the_figures_of_the_two_pairings_share_a_row_but_no_median() {
    let project = planted(&["100, 0, 101, 0", "200, 0, 202, 0"]);
    assert_eq!(project.run(IN_LOCKSTEP).expect(0).json()["pairing"], "lockstep");
    assert_eq!(figures(&project, "eval token time"), [101.0, 202.0]);
    assert_eq!(project.run("compare @0 @1 --pairing back-to-back --json").expect(0).json()["pairing"], "back-to-back");
    assert_eq!(figures(&project, "eval token time"), [100.0, 200.0]);
}

#[test]
#[ignore = "slow"]
fn a_users_command_runs_twice_at_once_only_by_request_and_not_if_that_fails() {
    let project = Project::shell(&[100.0, 200.0]);
    let compare = |command: &str, more: &str| {
        project.run(&format!("compare @0 @1 --run-cmd '{command}' --regex 'cost=cost (\\S+)' --json {more}")).expect(0)
    };
    assert_eq!(compare("sh run.sh", "").json()["pairing"], "back-to-back");
    assert_eq!(compare("sh run.sh", "--pairing lockstep --fresh").json()["pairing"], "lockstep");

    let lock = project.path("lock");
    let busy = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done";
    let exclusive = format!("mkdir \"{0}\" || exit 1; {busy}; rmdir \"{0}\"; sh run.sh", lock.display());
    let json = compare(&exclusive, "--pairing lockstep").says("failed beside another run").json();
    assert_eq!((&json["pairing"], &json["crashes"]["b"]["crashes"]), (&"back-to-back".into(), &0.into()));
}

#[test]
#[ignore = "slow"]
fn a_sleep_in_lockstep_counts_in_full() {
    for sleep_ms in [9, 60] {
        let newer = format!("ALSO work(10, {sleep_ms}) ; TOKEN_MS elapsed_ms");
        let project = working(&["ALSO work(10, 0) ; TOKEN_MS 1.0", &newer]);
        project.run(IN_LOCKSTEP).expect(0);
        let figures = in_lockstep(&project, 1);
        assert!(figures[figures.len() / 4] > f64::from(9 + sleep_ms), "{figures:?}");
    }
}

#[test]
#[ignore = "slow"]
fn a_bisect_runs_back_to_back_only_with_the_commit_that_lockstep_misreads() {
    let project = planted(&["10, 0, 10, 0", "20, 0, 10, 0", "20, 0, 20, 0"]);
    let outcome = project.run("bisect --good @0 --metric token_ms --pairing lockstep --json").expect(0);
    let json = outcome.says("warning: main runs back to back").json();
    assert_eq!(json["culprits"][0]["commits"], serde_json::json!([project.commits[1]]));
    assert_eq!(figures(&project, "eval token time"), [10.0, 20.0, 20.0]);
    assert!(has_used_lockstep(&project));
}

#[test]
#[ignore = "slow"]
fn a_program_that_reads_a_clock_which_is_not_paused_runs_back_to_back() {
    let project = working(&["ALSO work(20, 0) ; TOKEN_MS elapsed_ms", "ALSO work(100, 0) ; TOKEN_MS elapsed_ms"]);
    let outcome = project.run(&format!("{IN_LOCKSTEP} --build-cmd 'cc -static -pthread main.c -o main'")).expect(0);
    let json = outcome.says("runs on their own").json();
    assert_eq!((&json["direction"], &json["pairing"]), (&"regression".into(), &"back-to-back".into()));
}

/// Computes, and then waits for 6 ms in `call`, whose deadline `at` is by `clock`.
fn waiting(clock: &str, call: &str) -> String {
    format!(
        "pthread_cond_t c = PTHREAD_COND_INITIALIZER; pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER; \
        work(40, 0); double start = read_ms({clock}); long end = (start + 6) * 1e6; pthread_mutex_lock(&m); \
        struct timespec at = {{end / 1000000000, end % 1000000000}}; {call}; elapsed_ms = read_ms({clock}) - start"
    )
}

#[test]
#[ignore = "slow"]
fn a_timed_wait_on_a_condition_lasts_as_long_as_it_was_asked_to() {
    let waits = waiting("CLOCK_MONOTONIC", "pthread_cond_clockwait(&c, &m, CLOCK_MONOTONIC, &at)");
    let project = working(&["ALSO work(40, 0) ; TOKEN_MS 1.0", &format!("ALSO {waits} ; TOKEN_MS elapsed_ms")]);
    project.run(IN_LOCKSTEP).expect(0);
    assert!(middle(&in_lockstep(&project, 1)) > 5.0, "{:?}", in_lockstep(&project, 1));
}

#[test]
#[ignore = "slow"]
fn a_wait_that_lockstep_cuts_short_is_measured_back_to_back() {
    let waits = waiting("CLOCK_REALTIME", "pthread_cond_timedwait(&c, &m, &at)");
    let newer = format!("ALSO {waits} ; TOKEN_MS (elapsed_ms > 5 ? 20.0 : 10.0)");
    let project = working(&["ALSO work(40, 0) ; TOKEN_MS 10.0", &newer]);
    let json = project.run(IN_LOCKSTEP).expect(0).says("+0.0% there, but by +100.0% in runs on their own").json();
    assert_eq!((&json["direction"], &json["pairing"]), (&"regression".into(), &"back-to-back".into()));
}

#[test]
fn a_kill_leaves_no_thread_or_daemon_stopped() {
    let project = working(&["ALSO work_in_a_daemon(50)", "ALSO work_in_a_daemon(50) ; TOKEN_MS 20.0"]);
    let mut child = project.spawn(IN_LOCKSTEP);
    let jobs = || processes_in(&project.path("cache"));
    wait_until(|| jobs().iter().filter(|(_, state)| *state == sysinfo::ProcessStatus::Stop).count() >= 2);
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until(|| jobs().is_empty());
}

#[test]
fn a_sweep_on_a_steady_machine_runs_each_commit_on_its_own() {
    let project = working(&["ALSO work(60, 0)", "ALSO work(60, 0) ; TOKEN_MS 20.0"]);
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).json()["pairing"], "back-to-back");
    assert_eq!(project.column("runs"), ["2"; 2]);
    assert!(runs(&project).iter().all(|run| run["pairing"] != "lockstep"));
}

#[test]
#[ignore = "slow"]
fn a_noisy_sweep_pairs_each_run_with_one_reference_until_lockstep_misreads_a_commit() {
    let mut project = working(&[]);
    ["10, 0.2, 10, 0", "10, 0.2, 10, 0", "20, 0.2, 20, 0"].iter().for_each(|figures| plant(&mut project, 55, figures));
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).json()["pairing"], "lockstep");
    let swept: Vec<Value> = runs(&project).into_iter().filter(|run| run["purpose"] == "sweep").collect();
    let references: BTreeSet<&str> = swept.iter().map(|run| run["beside"]["commit"].as_str().unwrap()).collect();
    assert_eq!((swept.len(), references.len()), (6, 1));

    plant(&mut project, 55, "40, 0.2, 20, 0");
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).says("on their own").json()["pairing"], "back-to-back");
    assert_eq!(project.column("runs"), ["2"; 4]);
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).json()["stored_runs"]["count"], 8);
}

#[test]
#[ignore = "slow"]
fn an_edit_that_only_moves_the_code_passes_and_its_own_layout_is_told() {
    let mut project = Project::llama(&[]);
    // The figure rises by a tenth with each 16 bytes of the place of `main` in its cache line.
    let moved_by = |bytes: u32| {
        format!("__asm__(\".text\\n.space {bytes}\\n\");\n#define TOKEN_MS (10.0 + (size_t)main % 64 / 16)\n")
    };
    project.commit("first", &[("ggml.h", &moved_by(16))]);
    project.commit("second", &[("ggml.h", &moved_by(48))]);
    project.run("check --baseline @0 --min-effect 12").expect(0).says("as their own builds link them");
}

#[test]
#[ignore = "slow"]
fn two_servers_that_load_slowly_are_measured_several_times_from_each_load() {
    let mut project = Project::empty();
    let server = include_str!("../../fixtures/fake-llama/server.c")
        .replace("    int listener", "    sleep(1);\n    int listener");
    project.write(&[
        ("Makefile", "server: server.c\n\t$(CC) -pthread server.c -o server\n"),
        ("server.c", &server),
        GGJT,
    ]);
    project.turn("TTFT_MS 10");
    project.turn("TTFT_MS 80");
    let line = "compare @0 @1 --workload server --requests 1 --max-tokens 2 --metric ttft_ms --json";
    let json = project.run(line).expect(0).says("each run measures several times").json();
    assert_eq!(json["direction"], "regression");
    let duelled: Vec<Value> = runs(&project).into_iter().filter(|run| run["purpose"].get("duel").is_some()).collect();
    // Two servers that were loaded at once have no wall time of their own.
    assert!(duelled.iter().all(|run| run["is_repeated"] == true && run["metrics"].get("wall_s").is_none()));
}

#[test]
#[ignore = "slow"]
fn the_next_build_is_begun_beside_the_present_one_unless_the_command_is_the_users() {
    let mut project = Project::llama(&[]);
    let begun = project.path("begun");
    std::fs::create_dir(&begun).unwrap();
    // The older commit's build ends only once the newer one's has begun.
    for (own, other) in [("older", "newer"), ("newer", "newer")] {
        let recipe = format!("touch '{0}/{own}'; until [ -e '{0}/{other}' ]; do sleep 0.1; done", begun.display());
        project.write(&[("Makefile", &format!("main: main.c\n\t{recipe}\n\t$(CC) main.c -o main\n"))]);
        project.turn("");
    }
    project.run("compare @0 @1 --build-cmd make --build-timeout 2").expect(4).says("did not finish");
    assert_eq!(project.run("compare @0 @1 --json").expect(3).json()["builds"], 2);
}
