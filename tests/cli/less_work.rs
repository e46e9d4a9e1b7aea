//! What a command leaves undone, or costs beside its first figure, never passes for a gain.

use crate::devices::stand_in;
use crate::project::*;

const TWO: &str = r"--run-cmd 'sh run.sh' --regex 't=took (\S+)' --regex";

/// Two commits of `run.sh`.
fn scripts(older: &str, newer: &str) -> Project {
    let mut project = Project::empty();
    project.commit("older", &[("run.sh", older)]);
    project.commit("newer", &[("run.sh", newer)]);
    project
}

fn timings(token_ms: u32, tokens: u32) -> String {
    let runs = tokens - 1;
    format!("echo 'eval time = {}.00 ms / {runs} runs ({token_ms}.00 ms per token)'", token_ms * runs)
}

#[test]
fn a_command_that_no_longer_prints_its_timings_is_worse() {
    let project = scripts(&timings(10, 256), "echo error: no model");
    project.run("check --baseline @0 --run-cmd 'sh run.sh'").expect(1).says("it lacks 1 test");
    project.run("check --baseline @0 --run-cmd 'sh run.sh' --metric wall_s").expect(1).says("it printed no timings");
}

#[test]
fn a_crash_before_the_last_command_fails_the_run_and_a_plain_failure_does_not() {
    let mut project = scripts("exit 3", "kill -SEGV $$");
    project.commit("a job", &[("run.sh", "true")]);
    let script = r#"sh run.sh; sleep 9 & kill -KILL $!; wait $!; echo >> "$TIDIED""#;
    let mut sweep = project.command(&format!("sweep --runs 1 --pairing back-to-back --run-cmd '{script}'"));
    Outcome::from(sweep.env("TIDIED", project.path("tidied"))).expect(0);
    assert_eq!(project.column("status"), ["ok", "run-failed", "ok"]);
    assert!(std::fs::read(project.path("tidied")).unwrap().len() >= 3);
}

#[test]
fn a_closed_pipe_is_accepted_only_if_the_older_side_hits_one_too() {
    let line = r"check --baseline @0 --run-cmd 'sh run.sh | cat' --regex 't=took (\S+)'";
    let dies = "echo took 1.00; kill -PIPE $$";
    scripts("echo took 1.00", dies).run(line).expect(1).says("ended by a closed pipe");
    scripts(dies, &format!("{dies} # too")).run(line).expect(0);
}

#[test]
fn a_further_pattern_may_not_be_lost() {
    let project = scripts("echo took 10.0; echo gen 5.0", "echo took 5.0; echo gen nan");
    project.run(&format!(r"check --baseline @0 {TWO} 'g=gen (\S+)'")).expect(1).says("it lacks 1 test");
}

#[test]
fn a_further_pattern_is_judged_if_its_direction_is_known_and_otherwise_must_not_move() {
    let project = scripts("echo took 10.0; echo gen 5.00", "echo took 10.0; echo gen 50.00");
    let check = |more: &str| project.run(&format!("check --baseline @0 {TWO} {more}"));
    check(r"'gen_ms=gen (\S+)'").expect(1).says("gen_ms moves by +900.0%");
    check(r"'g=gen (\S+)'").expect(125).says("g moved by +900.0%");
    check(r"'g=gen (\S+)' --metric t").expect(0);
    project.run(&format!(r"bisect --good @0 {TWO} 'g=gen (\S+)'")).expect(0).says("which way g is better");
}

#[test]
fn timing_lines_of_the_users_command_are_tests() {
    let script = |token_ms| format!("echo took 10.0; {}", timings(token_ms, 256));
    let line = r"check --baseline @0 --run-cmd 'sh run.sh' --regex 't=took (\S+)'";
    scripts(&script(10), &script(20)).run(line).expect(1).says("generation is 50% slower");
}

#[test]
fn the_baseline_is_the_first_run_that_works() {
    let project =
        scripts(&format!(r#"test -e "$ONCE" || {{ touch "$ONCE"; exit 1; }}; {}"#, timings(10, 256)), &timings(10, 4));
    let mut check = project.command("check --baseline @0 --run-cmd 'sh run.sh'");
    Outcome::from(check.env("ONCE", project.path("once"))).expect(1).says("it ended after 4 tokens");
}

#[test]
fn a_shorter_text_is_no_gain_in_a_comparison_and_a_seam_in_a_sweep() {
    let project = Project::empty();
    for (release, token_ms, tokens) in [("b1", 10, 256), ("b2", 5, 150), ("b3", 2, 4)] {
        stand_in(&project, &format!("{release}/main"), "", &timings(token_ms, tokens));
    }
    project.run("compare all/b1 all/b2 --synth tiny --out ../compared").expect(4).says("it ends after 150 tokens");
    project.run("sweep --binaries all --synth tiny --runs 1").expect(0).says("tokens made 150 to 4");
}

#[test]
fn no_change_is_claimed_only_as_far_as_the_digits_go() {
    let line = r"check --baseline @0 --run-cmd 'sh run.sh' --regex 't=took (\S+)'";
    scripts("echo took 2", "echo took 2 # too").run(line).expect(0).says("is not 67% worse");
    scripts("echo took 2.00", "echo took 2.00 # too").run(line).expect(0).says("is not 5% worse");
}

#[test]
fn buffers_on_a_device_count_above_their_floor() {
    let project = Project::empty();
    for (release, mib) in [("b1", 10), ("b2", 12), ("b3", 900)] {
        let context = format!("llama_context: CUDA0 compute buffer size = {mib}.00 MiB");
        let log = format!("load_tensors: CUDA0 model buffer size = 10.00 MiB\n{context}");
        stand_in(&project, &format!("{release}/main"), "", &format!("echo '{log}'; {}", timings(10, 256)));
    }
    project.run("compare all/b1 all/b2 --synth tiny").expect(3);
    project
        .run("compare all/b1 all/b3 --synth tiny")
        .expect(0)
        .says("is worse than b1: device buffer memory is 4450% higher");
}

#[test]
fn llama_bench_loads_for_as_long_as_it_does_not_test() {
    let project = Project::empty();
    let row = r#"sleep 0.5; echo '{"n_prompt": 0, "n_gen": 100, "avg_ts": 1000}'"#;
    stand_in(&project, "b1/llama-bench", "", row);
    let line = "sweep --binaries all --workload llama-bench --synth tiny --runs 1 --json -- -r 3";
    let metrics = &project.run(line).expect(0).json()["rows"][0]["metrics"];
    let timed_ms = 1e3 * metrics["wall_s"].as_f64().unwrap() - metrics["load_ms"].as_f64().unwrap();
    assert!((290.0..310.0).contains(&timed_ms), "{metrics}");
}

#[test]
fn a_crash_that_a_script_outlives_fails_the_run() {
    let script = |last: &str| format!("sh -c 'echo took 10.0; {last}'\necho done");
    let project = scripts(&script("true"), &script("kill -SEGV $$"));
    let check =
        |command: &str| project.run(&format!(r"check --baseline @0 --run-cmd '{command}' --regex 't=took (\S+)'"));
    for command in ["sh run.sh", "bash run.sh 2>&1"] {
        check(command).expect(1).says("crashed: Segmentation fault");
    }
    check("sh run.sh || true").expect(0);
}

#[test]
fn a_figure_that_falls_to_zero_is_a_gain_only_if_it_is_known_to_be_no_time() {
    let project = scripts("echo took 10", "echo took 0");
    let check =
        |name: &str| project.run(&format!(r"check --baseline @0 --run-cmd 'sh run.sh' --regex '{name}=took (\S+)'"));
    check("step_ms").expect(1).says("step_ms is 0");
    check("t").expect(125).says("t is 0");
    check("leak_kb").expect(0);
}

#[test]
fn llama_bench_at_a_depth_loads_for_as_long_as_its_first_test_says() {
    let project = Project::empty();
    let row = r#"echo '{"n_prompt": 0, "n_gen": 100, "n_depth": 512, "avg_ts": 1000}'"#;
    let loads = "for ms in 165.25 5207.00; do echo \"llama_perf_context_print: load time = $ms ms\" >&2; done";
    stand_in(&project, "b1/llama-bench", "", &format!("{row}; {loads}"));
    let line = "sweep --binaries all --workload llama-bench --synth tiny --runs 1 --json -- -d 512";
    assert_eq!(project.run(line).expect(0).json()["rows"][0]["metrics"]["load_ms"], 165.25);
}

#[test]
fn the_first_build_that_reads_the_machines_settings_is_a_seam_and_no_culprit() {
    let project = Project::empty();
    let reads = "echo 'using config file: /etc/llama.cpp/config.ini' >&2";
    for (release, first, token_ms) in [("b1", "true", 10), ("b2", reads, 20), ("b3", reads, 40)] {
        stand_in(&project, &format!("{release}/main"), "", &format!("{first}; {}", timings(token_ms, 256)));
    }
    let json = project.run("bisect --binaries all --good b1 --bad b3 --synth tiny --json").expect(0).json();
    assert_eq!((json["culprits"].as_array().unwrap().len(), &json["culprits"][0]["commits"][0]), (1, &"b3".into()));
    assert_eq!([&json["unresolved"][0]["reason"], &json["unresolved"][0]["bad"]], ["seam", "b2"]);
    project.run("compare all/b1 all/b2 --synth tiny").expect(4).says("only b2 takes settings from /etc/");
    project
        .run("sweep --binaries all --synth tiny --runs 1 --out ../swept")
        .expect(0)
        .says("settings from none to /etc/");
}
