//! A side is judged by all that its runs show, and not by its speed alone.

use crate::bisect::SHELL;
use crate::devices::stand_in;
use crate::project::*;

/// A generator that prints `text`, and these figures.
fn generator(project: &Project, release: &str, text: &str, [load_ms, token_ms, tokens]: [u32; 3]) {
    let (runs, eval_ms) = (tokens - 1, token_ms * (tokens - 1));
    let lines =
        format!("load time = {load_ms}.00 ms\neval time = {eval_ms}.00 ms / {runs} runs ({token_ms}.00 ms per token)");
    stand_in(project, &format!("{release}/main"), "", &format!("echo '{text}'; echo '{lines}' >&2"));
}

fn compare(project: &Project, older: &str, newer: &str) -> Outcome {
    project.run(&format!("compare all/{older} all/{newer} --synth tiny --pairing back-to-back"))
}

#[test]
#[ignore = "slow"]
fn memory_counts_above_its_floor() {
    let project = Project::llama(&["MEMORY_MB 1", "MEMORY_MB 3", "MEMORY_MB 40"]);
    project.run("compare @0 @1 --synth tiny").expect(3);
    project.run("compare @0 @2 --synth tiny").expect(0).says("is worse than").says(": memory use is ");
    project.run("compare @0 @2 --synth tiny --metric token_ms").expect(3);
}

#[test]
fn load_time_counts_above_its_floor() {
    let project = Project::empty();
    for (release, load_ms) in [("b1", 50), ("b2", 150), ("b3", 2000)] {
        generator(&project, release, "text", [load_ms, 10, 256]);
    }
    compare(&project, "b1", "b2").expect(3);
    compare(&project, "b1", "b3").expect(0).says("b3 is worse than b1: load time is 3900% longer");
}

#[test]
fn a_quicker_build_that_garbles_a_known_text_is_worse() {
    let project = Project::empty();
    generator(&project, "b1", "abcdefghijklmnopqrstuvwxyzabcdef", [50, 10, 32]);
    generator(&project, "b2", &"G".repeat(32), [50, 5, 32]);
    compare(&project, "b1", "b2").expect(0).says("b2 is worse than b1").says("its text is wrong");
    compare(&project, "b2", "b1").expect(4).says("b2 does less of the work");
}

#[test]
fn a_build_that_ends_sooner_is_never_better() {
    let project = Project::empty();
    for (release, token_ms, tokens) in [("b1", 10, 256), ("b2", 5, 100), ("b3", 5, 4)] {
        generator(&project, release, "text", [50, token_ms, tokens]);
    }
    compare(&project, "b1", "b2").expect(4).says("it ends after 100 tokens, against 256");
    compare(&project, "b1", "b3").expect(0).says("b3 is worse than b1").says("it ended after 4 tokens");
}

#[test]
fn a_lost_row_fails_a_gate_unless_another_metric_is_asked_for() {
    let mut project = Project::empty();
    project.commit("rows", &[("run.sh", "echo add: 10.00; echo mul: 30.00")]);
    project.write(&[("run.sh", "echo add: 10.00; echo mul is not supported")]);
    let line = r"check --run-cmd 'sh run.sh' --regex 'us=(?<name>\w+): (?<value>\S+)'";
    project.run(line).expect(1).says("it lacks 1 test").says("mul_us");
    project.run(&format!("{line} --metric add_us")).expect(0);
}

#[test]
fn a_benchmark_that_leaves_out_its_slow_case_is_worse() {
    let mut project = Project::empty();
    project.commit("two cases", &[("run.sh", "echo cost 10; echo cost 30")]);
    project.commit("one case", &[("run.sh", "echo cost 10")]);
    project.run(&format!("compare @0 @1 {SHELL}")).expect(0).says("is worse than").says("it gave 1 figure for cost");
}

#[test]
fn a_failure_in_front_of_a_pipe_fails_the_run_and_a_reader_that_has_had_enough_does_not() {
    let project = Project::shell(&[10.0]);
    let status = |script: &str| {
        project.run(&format!(r"sweep --runs 1 --run-cmd '{script}' --regex 'cost=cost (\S+)' --json")).json()["rows"][0]
            ["status"]
            .clone()
    };
    assert_eq!(status("{ echo cost 1; exit 3; } | cat"), "run-failed");
    assert_eq!(status("yes cost 1 | head -n 2"), "ok");
}

#[test]
fn a_gate_fails_what_hangs_or_does_not_build_and_git_bisect_skips_it() {
    let project = Project::llama(&["", BROKEN, HANG]);
    let check = || project.run("check --baseline @0 --synth tiny --timeout 2");
    check().expect(1).says("it always ends as timeout");
    project.git(&["checkout", "--quiet", &project.commits[1]]);
    check().expect(1).says("it always ends as build-failed");
    project.git(&["bisect", "start", &project.commits[2], &project.commits[0]]);
    check().expect(125);
}

#[test]
#[cfg(target_os = "linux")]
fn pages_that_a_child_shares_count_once_and_its_own_count_too() {
    let child = |work: &str| {
        format!(
            "ALSO {{ char *model = memset(malloc(1 << 26), 1, 1 << 26); int ends[2]; pipe(ends); \
             if (!fork()) {{ {work}; usleep(900000); _exit(model[0]); }} close(ends[1]); read(ends[0], model, 1); }}"
        )
    };
    let project = Project::llama(&[
        &child("(void)0"),
        &child("for (int i = 0; i < 1 << 26; i += 4096) ((volatile char *)model)[i]++"),
    ]);
    project.run("sweep --synth tiny --runs 1").expect(0);
    let peaks: Vec<f64> =
        project.column("max memory rss (KB)").iter().map(|kb| kb.parse::<f64>().unwrap() / 1024.0).collect();
    assert!((64.0..75.0).contains(&peaks[0]) && (120.0..140.0).contains(&peaks[1]), "{peaks:?}");
}

#[test]
fn a_wrapper_that_runs_the_program_elsewhere_has_no_memory_to_show() {
    let project = Project::empty();
    let figures = "sleep 0.6; echo 'eval time = 2550.00 ms / 255 runs (10.00 ms per token)'";
    stand_in(&project, "b1/main", "", figures);
    stand_in(&project, "elsewhere", "", figures);
    let metrics = |wrap: &str| {
        let line = format!("sweep --binaries all --synth tiny --runs 1 --wrap '{wrap}' --json");
        project.run(&line).expect(0).json()["rows"][0]["metrics"].clone()
    };
    assert!(metrics("env A=1")["peak_rss_kb"].is_number());
    let remote = metrics(&format!("\"{}\"", project.repo().join("all/elsewhere").display()));
    assert!(remote["token_ms"] == 10.0 && remote["peak_rss_kb"].is_null() && remote["cpu_s"].is_null(), "{remote}");
}

#[test]
fn a_new_compiler_of_the_releases_is_a_seam_and_is_named() {
    let project = Project::empty();
    for (release, version) in [("b1", "11.4.0"), ("b2", "11.4.0"), ("b3", "13.3.0")] {
        let log = format!(
            "build: 1 (abc) with cc (Ubuntu) {version} for x86_64\neval time = 10.00 ms / 1 runs (10.00 ms per token)"
        );
        stand_in(&project, &format!("{release}/main"), "", &format!("echo '{log}' >&2 # {release}"));
    }
    project.run("sweep --binaries all --synth tiny --runs 1 -- -n 2").expect(0);
    let seams = Vec::from_iter(project.column("note").iter().map(|note| note.contains("gcc 11.4.0 to gcc 13.3.0")));
    assert_eq!(seams, [false, false, true]);
    compare(&project, "b2", "b3").says("b2 was compiled by gcc 11.4.0, and b3 by gcc 13.3.0");
}

#[test]
#[cfg(not(target_os = "macos"))]
fn a_command_that_asks_for_a_gpu_is_not_measured_on_the_cpu() {
    let project = Project::llama(&[""]);
    project.run("sweep --synth tiny --command 'main -ngl 99 -n 8'").expect(2).says("--backend");
    project.run("sweep --synth tiny --command 'CUDA_VISIBLE_DEVICES=0 main -ngl 99 -n 8'").says("cuda");
    assert!(!project.out().join("results.csv").exists() || project.column("status") == ["build-failed"]);

    let log = "load_tensors: CPU model buffer size = 9.00 MiB\neval time = 70.00 ms / 7 runs (10.00 ms per token)";
    stand_in(&project, "b1/main", "-ngl", &format!("echo '{log}' >&2"));
    let sweep = "sweep --binaries all --synth tiny --runs 1 --command 'main -ngl 99 -n 8' --json";
    assert_eq!(
        project.run(sweep).says("asks for a GPU, but it ran on the CPU").json()["rows"][0]["status"],
        "run-failed"
    );
}

#[test]
fn a_mean_over_output_that_is_too_long_to_keep_is_refused_and_a_lone_figure_is_not() {
    let mut project = Project::empty();
    project.commit("many", &[("run.sh", "echo cost 1; yes filler | head -c 5000000; echo cost 3")]);
    project.commit("one", &[("run.sh", "yes filler | head -c 5000000; echo cost 3")]);
    project.run(&format!("sweep --runs 1 {SHELL}")).expect(0).says("output over 4 MiB");
    assert_eq!(project.column("status"), ["no-timings", "ok"]);
}
