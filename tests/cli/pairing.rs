//! Lockstep and its fallbacks, layouts, repeated measurements, and builds that are made ahead.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::project::{GGJT, Outcome, Project, files, wait_until};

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

fn figures(project: &Project, column: &str) -> Vec<f64> {
    project.column(column).iter().map(|figure| figure.parse().unwrap()).collect()
}

/// The states of this project's processes, as `ps` gives them.
fn states(project: &Project) -> Vec<char> {
    let listing = Outcome::from(Command::new("ps").args(["-eww", "-o", "stat,args"])).expect(0).stdout;
    let cache = project.path("cache");
    listing
        .lines()
        .filter(|line| line.contains(cache.to_str().unwrap()))
        .filter_map(|line| line.chars().next())
        .collect()
}

#[test]
fn a_program_in_lockstep_reads_only_its_own_time() {
    let project = working(&["ALSO work(60, 0) ; TOKEN_MS elapsed_ms", "ALSO work(90, 0) ; TOKEN_MS elapsed_ms"]);
    let json = project.run("compare @0 @1 --json").expect(0).json();
    assert_eq!(json["pairing"], "lockstep");
    // With the other side's turns they would read twice as much, and more on a busy machine.
    let [older, newer] = figures(&project, "eval token time")[..] else { panic!("{:?}", project.rows()) };
    assert!((55.0..75.0).contains(&older) && (85.0..110.0).contains(&newer), "{older} {newer}");
    assert_eq!(project.run("compare @0 @1 --json").expect(0).json()["runs"], 0);
}

#[test]
fn the_figures_of_the_two_pairings_share_a_row_but_no_median() {
    let by_pairing = |ms: u32| format!("TOKEN_MS (getenv(\"LLAMATRACK_CLOCK\") ? {ms}.0 : {ms}00.0)");
    let project = working(&[&by_pairing(1), &by_pairing(2)]);
    let in_lockstep = project.run("compare @0 @1 --json").expect(0).json();
    let back_to_back = project.run("compare @0 @1 --pairing back-to-back --json").expect(0).json();
    assert_eq!((&back_to_back["pairing"], &back_to_back["runs"]), (&"back-to-back".into(), &in_lockstep["runs"]));
    assert_eq!(figures(&project, "eval token time"), [100.0, 200.0]);
}

#[test]
fn a_users_command_runs_twice_at_once_only_by_request_and_not_if_that_fails() {
    let project = Project::shell(&[1.0, 2.0]);
    let compare = |command: &str, more: &str| {
        project.run(&format!("compare @0 @1 --run-cmd '{command}' --regex 'cost=cost (\\S+)' --json {more}")).expect(0)
    };
    assert_eq!(compare("sh run.sh", "").json()["pairing"], "back-to-back");
    assert_eq!(compare("sh run.sh", "--pairing lockstep").json()["pairing"], "lockstep");

    let lock = project.path("lock");
    let busy = "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done";
    let exclusive = format!("mkdir \"{0}\" || exit 1; {busy}; rmdir \"{0}\"; sh run.sh", lock.display());
    let json = compare(&exclusive, "--pairing lockstep").says("failed beside another run").json();
    assert_eq!((&json["pairing"], &json["crashes"]["b"]["crashes"]), (&"back-to-back".into(), &0.into()));
}

#[test]
fn a_sleep_ends_lockstep_and_reads_at_its_true_size() {
    let project = working(&["ALSO work(10, 0) ; TOKEN_MS elapsed_ms", "ALSO work(10, 150) ; TOKEN_MS elapsed_ms"]);
    let line = "compare @0 @1 --pairing lockstep --json";
    let json = project.run(line).expect(0).says("warning: main runs back to back").says("waits for").json();
    assert_eq!(json["pairing"], "back-to-back");
    let [_, newer] = figures(&project, "eval token time")[..] else { panic!("{:?}", project.rows()) };
    assert!(newer >= 160.0, "{newer}");
    let again = project.run(line).expect(0).says("waits for").json();
    assert_eq!((&again["pairing"], &again["runs"]), (&json["pairing"], &0.into()));
}

#[test]
fn a_sleep_too_short_to_end_lockstep_counts_in_full() {
    let project = working(&["ALSO work(10, 0) ; TOKEN_MS elapsed_ms", "ALSO work(10, 9) ; TOKEN_MS elapsed_ms"]);
    project.run("compare @0 @1").expect(0);
    let of_newer = |run: &&Value| run["pairing"] == "lockstep" && run["commit"]["id"] == project.commits[1];
    let figures: Vec<f64> =
        runs(&project).iter().filter(of_newer).map(|run| run["metrics"]["token_ms"].as_f64().unwrap()).collect();
    let true_ones = figures.iter().filter(|figure| **figure > 18.0).count();
    assert!(4 * true_ones > 3 * figures.len(), "{figures:?}");
}

#[test]
fn a_bisect_that_meets_a_waiting_commit_starts_again_back_to_back() {
    let project = working(&["", "ALSO work(0, 150)", "TOKEN_MS 20.0"]);
    let json = project.run("bisect --good @0 --json").expect(0).says("waits for").json();
    assert_eq!(
        (&json["pairing"], &json["culprits"][0]["commits"][0]),
        (&"back-to-back".into(), &project.commits[2].as_str().into())
    );
    assert_eq!(project.rows().len(), 3);
    assert_eq!(project.run("bisect --good @0 --json").expect(0).json()["runs"], 0);
}

#[test]
fn a_static_program_cannot_be_given_the_clock_and_so_runs_back_to_back() {
    let project = working(&["ALSO work(50, 0)", "ALSO work(50, 0) ; TOKEN_MS 20.0"]);
    let outcome = project.run("compare @0 @1 --build-cmd 'cc -static -pthread main.c -o main' --json").expect(0);
    assert_eq!(outcome.says("such as a static one").json()["pairing"], "back-to-back");
}

#[test]
fn a_timed_wait_on_a_condition_lasts_as_long_as_it_was_asked_to() {
    let waits = "pthread_cond_t c = PTHREAD_COND_INITIALIZER; pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER; \
        work(40, 0); double start = read_ms(CLOCK_MONOTONIC); long end = (start + 6) * 1e6; pthread_mutex_lock(&m); \
        pthread_cond_clockwait(&c, &m, CLOCK_MONOTONIC, &(struct timespec){end / 1000000000, end % 1000000000}); \
        elapsed_ms = read_ms(CLOCK_MONOTONIC) - start";
    let project = working(&["ALSO work(40, 0) ; TOKEN_MS 1.0", &format!("ALSO {waits} ; TOKEN_MS elapsed_ms")]);
    assert_eq!(project.run("compare @0 @1 --json").expect(0).json()["pairing"], "lockstep");
    assert!(figures(&project, "eval token time")[1] > 5.0, "{:?}", project.rows());
}

#[test]
fn a_kill_leaves_no_thread_or_daemon_stopped() {
    let project = working(&["ALSO work_in_a_daemon(200)", "ALSO work_in_a_daemon(200) ; TOKEN_MS 20.0"]);
    let mut child = project.spawn("compare @0 @1");
    wait_until(|| states(&project).iter().filter(|state| **state == 'T').count() >= 2);
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until(|| states(&project).is_empty());
}

#[test]
fn a_sweep_pairs_each_run_with_one_reference_until_a_commit_waits() {
    let mut project = working(&["ALSO work(60, 0)", "ALSO work(60, 0)", "ALSO work(60, 0) ; TOKEN_MS 20.0"]);
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).json()["pairing"], "lockstep");
    let swept: Vec<Value> = runs(&project).into_iter().filter(|run| run["purpose"] == "sweep").collect();
    let references: BTreeSet<&str> = swept.iter().map(|run| run["beside"]["commit"].as_str().unwrap()).collect();
    assert_eq!((swept.len(), references.len()), (6, 1));

    project.turn("ALSO work(60, 150)");
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).says("waits for").json()["pairing"], "back-to-back");
    assert_eq!(project.column("runs"), ["2"; 4]);
    assert_eq!(project.run("sweep --runs 2 --json").expect(0).json()["runs"], 0);
}

#[test]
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
