//! Every row of a program is judged, and a comparison may have any two sides.

use crate::devices::stand_in;
use crate::project::*;

const BENCH: &str = "--workload llama-bench --synth tiny";

/// A `llama-bench` with these rates for the prompt, for generation, and for generation with flash attention.
fn bench(project: &Project, release: &str, [prompt, plain, flash]: [u32; 3]) {
    let row = |is_flash: bool, prompt: u32, generated: u32, rate: u32| {
        format!(r#"echo '{{"flash_attn": {is_flash}, "n_prompt": {prompt}, "n_gen": {generated}, "avg_ts": {rate}}}'"#)
    };
    let rows = [row(false, 512, 0, prompt), row(false, 0, 128, plain), row(true, 0, 128, flash)];
    stand_in(project, &format!("{release}/llama-bench"), "", &rows.join("\n"));
}

#[test]
#[ignore = "slow"]
fn a_regression_in_any_row_is_the_verdict_and_is_named_by_its_settings() {
    let project = Project::empty();
    for (release, rates) in
        [("b1", [1000, 50, 60]), ("b2", [1000, 50, 60]), ("b3", [600, 50, 60]), ("b4", [600, 50, 30])]
    {
        bench(&project, release, rates);
    }
    project
        .run(&format!("compare all/b1 all/b4 {BENCH}"))
        .expect(0)
        .says("b4 is worse than b1: generation (tg128 fa=1) is 50% slower, from 60.0 to 30.0 tokens/s")
        .says("also worse: prompt processing (pp512 fa=0) is 40% slower");
    let json = project.run(&format!("compare all/b1 all/b4 {BENCH} --json")).json();
    assert_eq!((&json["metric"], &json["tests"][0]["verdict"]), (&"tg128_2_token_ms".into(), &"no-change".into()));
    project.run(&format!("compare all/b1 all/b2 {BENCH}")).expect(3).says("any of 3 tests").says("too short");
    project
        .run(&format!("compare all/b1 all/b4 {BENCH} --metric token_ms"))
        .expect(3)
        .says("prompt_token_ms moved too");
    project.run(&format!("compare all/b1 all/b3 {BENCH} --metric token_ms --metric prompt_token_ms")).expect(0);
    project
        .run(&format!("compare all/b1 all/b4 {BENCH} --format markdown"))
        .says("| all/b1 | all/b4 | factor (over 1 is better) |")
        .says("| tg128 fa=1 | tokens/s | 60.00 | 30.00 | 0.500 |")
        .says("- Hardware: ")
        .says("    llamatrack compare all/b1 all/b4");

    let json = project.run(&format!("bisect --binaries all --good b1 {BENCH} --json")).expect(0).json();
    let mut found: Vec<String> = json["culprits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| format!("{} {}", each["commits"][0], each["metric"]))
        .collect();
    found.sort();
    assert_eq!(found, [r#""b3" "prompt_token_ms""#, r#""b4" "tg128_2_token_ms""#]);
}

#[test]
#[ignore = "slow"]
fn a_pattern_that_names_its_rows_has_each_one_judged_by_check() {
    let mut project = Project::empty();
    project.commit("rows", &[("run.sh", "echo 'add: 1000'; echo 'soft max: 2,5'")]);
    project.write(&[("run.sh", "echo 'add: 1000'; echo 'soft max: 3,0'")]);
    let line = r"check --run-cmd 'sh run.sh' --regex 'us=^(?<name>.+): (?<value>\S+)'";
    project.run(line).expect(1).says("soft_max_us moves by +20.0%");
    project.run(&format!("{line} --metric add_us")).expect(0);
}

#[test]
#[ignore = "slow"]
fn two_settings_of_one_build_are_compared() {
    let project = Project::llama(&[
        r#"TOKEN_MS (getenv("SLOW") ? 20.0 : strcmp(argv[argc - 1], "-x") ? 10.0 : KNOB) ; KNOB 5.0"#,
    ]);
    project.run("compare HEAD --synth tiny --b-args -x").expect(0).says("HEAD with -x is better than HEAD");
    project.run("compare HEAD HEAD --synth tiny --b-env SLOW=1").expect(0).says("50% slower");
    project
        .run("compare HEAD --synth tiny --b-build-option 'CC=cc -DTOKEN_MS=1 -Werror'")
        .expect(4)
        .says("build-failed");
    project.run("compare HEAD --synth tiny --b-args -x -- -x").expect(2);
}

#[test]
#[ignore = "slow"]
fn the_working_tree_and_an_unmerged_pull_request_are_sides() {
    let mut upstream = Project::shell(&[10.0]);
    let project = Project::empty();
    project.git(&["remote", "add", "origin", upstream.repo().to_str().unwrap()]);
    project.git(&["pull", "--quiet", "origin", "master"]);
    upstream.commit("slower", &[("run.sh", "echo cost 12")]);
    upstream.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    project.write(&[("run.sh", "echo cost 5")]);
    let before = files(&project.repo().join(".git"));
    let compare = |sides: &str| project.run(&format!("compare {sides} {}", crate::bisect::SHELL));
    compare("master").expect(0).says("-50.0%");
    compare("master '#7'").expect(0).says("+20.0%");
    compare("master '#8'").expect(1).says("could not fetch it");
    assert!(files(&project.repo().join(".git")) == before);
}

#[test]
fn a_figure_of_zero_is_given_no_percentage_and_an_empty_prompt_is_no_test() {
    let project = Project::empty();
    for (release, time) in [("b1", 0), ("b2", 4)] {
        let prompt = format!("prompt eval time = {time} ms / 1 tokens ({time} ms per token)");
        let lines = format!("echo '{prompt}'; echo ' eval time = 2550 ms / 255 runs (10 ms per token)'");
        stand_in(&project, &format!("{release}/main"), "", &lines);
    }
    project.run("compare all/b1 all/b2 --synth tiny").expect(3).says("prompt_ms moved too, from 0 to 4");
}

#[test]
fn a_factor_of_memory_is_no_speed_up() {
    let project = Project::llama(&["MEMORY_MB 20", "MEMORY_MB 60"]);
    let outcome = project.run("compare @0 @1 --synth tiny --format markdown").expect(0);
    assert!(!outcome.says("| memory use | KiB |").says("| factor (over 1 is better) |").stdout.contains("speed-up"));
}

#[test]
fn a_gain_that_check_has_no_verdict_for_is_still_told() {
    let mut project = Project::empty();
    project.commit("base", &[("run.sh", "echo a 10.00 b 400.0")]);
    project.write(&[("run.sh", "echo a 10.00 b 200.0")]);
    let line = r"check --baseline master --run-cmd 'sh run.sh' --regex 'step_ms=a (\S+)' --regex 'heap_mb=b (\S+)'";
    project.run(line).expect(0).says("also, without a verdict: heap_mb -50.0%, from 400 to 200");
}
