//! The user's own command lines and requests, and llama.cpp's further programs.

use serde_json::Value;

use crate::devices::{real_releases, stand_in, word};
use crate::project::*;

const TIMING: &str = "echo 'eval time = 2000.00 ms / 100 runs (20.00 ms per token)'";
const ONCE: &str = "sweep --binaries all --runs 1";

#[test]
fn a_pasted_command_is_respelled_and_gets_nothing_else() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "--top_k --no-mmap", &format!("echo \"A is $A\"; {TIMING}"));
    stand_in(&project, "b2/llama-completion", "--top-k --load-mode -no-cnv", TIMING);
    let line = "A=7 .\\bin\\llama-cli.exe -m gone.gguf ^\n --top-k 5 --no-mmap -i -n 9 2>&1 | tee log";
    let sweep = |flags: &str| Outcome::from(project.command(&format!("{ONCE} {flags} --command")).arg(line));
    sweep("").expect(2).says("gone.gguf, is not here");
    sweep("--synth tiny").expect(0).says("-i is left out");
    let logs = project.logs();
    for expected in [".gguf --top_k 5 --no-mmap -n 9.", ".gguf --top-k 5 -n 9 -lm none -no-cnv.", "A is 7"] {
        assert!(logs.contains(expected), "no {expected} in {logs}");
    }
    project.run(&format!("{ONCE} --command 'python3 bench.py'")).expect(2).says("--run-cmd");
}

#[test]
fn default_arguments_can_be_left_out() {
    let project = Project::empty();
    let log = "echo 'load_tensors: Vulkan0 model buffer size = 9.00 MiB'";
    stand_in(&project, "b1/main", "", &format!("{log}; {TIMING}"));
    project.run(&format!("{ONCE} --synth tiny --backend vulkan --no-default-args -- -fit on")).expect(0);
    assert!(project.logs().contains(".gguf -fit on."), "{}", project.logs());
}

#[test]
fn each_run_is_prepared_and_wrapped_and_each_model_has_its_cell() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", "echo \"eval time = 1 ms / 255 runs ($(cat cost)$DIGIT ms per token)\"");
    project.run("model synth --synth tiny --output a.gguf").expect(0);
    project.run("model synth --synth tiny,layers=1 --output b.gguf").expect(0);
    let line = format!("{ONCE} --model a.gguf --model b.gguf --wrap 'env DIGIT=2' --metric binary_kb");
    project.run(&format!("{line} --prepare 'echo 4 > cost'")).expect(0);
    assert_eq!(project.column("eval token time"), ["42", "42"]);
    assert_eq!(project.column("workload"), ["main[model=a.gguf]", "main[model=b.gguf]"]);
    assert!(project.column("binary_kb")[0].parse::<f64>().unwrap() > 0.0);
    project.run(&format!("{line} --prepare false")).expect(1).says("--prepare failed");
}

#[test]
fn a_build_is_timed_anew_for_each_run() {
    let project = Project::shell(&[1.0]);
    let count = project.path("count");
    let mut sweep = project.command("sweep --runs 3 --run-cmd true --metric build_s --json --build-cmd");
    let json = Outcome::from(sweep.arg(format!("echo >> {}", word(&count)))).expect(0).json();
    assert_eq!((std::fs::read_to_string(count).unwrap().len(), &json["builds"]), (4, &4.into()));
    assert!(json["rows"][0]["metrics"]["build_s"].is_number());
}

#[test]
fn a_run_that_loses_only_its_last_figures_is_made_again() {
    let table = "| PP | TG | B | S_PP t/s | S_TG t/s |\n| 128 | 32 | 1 | 500.00 | 20.00 |";
    let json = r#"{"pp": 128, "tg": 32, "pl": 1, "speed_pp": 500.0, "speed_tg": 20.0}"#;
    let last_row = "pp128_tg32_b4_tokens_per_s";
    let generating = "generate: n_ctx = 8\neval time = 2000.00 ms / 100 runs (20.00 ms per token)";
    let (scoring, score) = ("llama_model_loader: loaded\nscore 1", r"--workload perplexity --regex 'last=final (\S+)'");
    let scores = format!(r"{score} --regex 'first=score (\S+)'");
    for (program, flags, start, end, column) in [
        ("llama-batched-bench", "--workload batched-bench", table, "| 128 | 32 | 4 | 500.00 | 70.00 |\n", last_row),
        (
            "llama-batched-bench",
            "--workload batched-bench",
            json,
            &(json.replace("1,", "4,").replace("20.", "70.") + "\n"),
            last_row,
        ),
        ("llama-cli", "", generating, "total time = 70.00 ms", "total time"),
        ("llama-cli", "--run-cmd ./llama-cli", generating, "total time = 70.00 ms", "total time"),
        ("llama-perplexity", &scores, scoring, "final 70\ntotal time = 1.00 ms", "last"),
    ] {
        let project = Project::empty();
        let tries = word(&project.path("tries"));
        let body = format!("echo '{start}'; echo >> {tries}; [ $(wc -l < {tries}) -lt 4 ] || echo '{end}'");
        stand_in(&project, &format!("b1/{program}"), "", &body);
        project.run(&format!("{ONCE} --synth tiny {flags}")).expect(0);
        assert_eq!(project.column(column), ["70"], "{program} {flags}");
        assert!(!project.column("note")[0].contains("may be missing"), "{program} {flags}");
    }
}

#[test]
fn a_table_that_never_comes_whole_keeps_its_rows_with_a_note() {
    let project = Project::empty();
    let table = "| PP | TG | B | S_PP t/s | S_TG t/s |\n| 128 | 32 | 1 | 500.00 | 20.00 |";
    stand_in(&project, "b1/llama-batched-bench", "", &format!("echo '{table}'"));
    project.run(&format!("{ONCE} --synth tiny --workload batched-bench")).expect(0);
    assert_eq!(project.column("tokens_per_s"), ["20"]);
    assert!(project.column("note")[0].contains("figures may be missing"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_exits_before_its_logger_has_written_is_made_to_wait() {
    // The logger is busy for 50 ms before its last line, and a worker spins until the end.
    let program = r#"
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        static volatile int has_begun;
        static void *spin(void *none) { for (;;) {} }
        static void *write_log(void *none) {
            fputs("generate: n_ctx = 8\neval time = 2000.00 ms / 100 runs (20.00 ms per token)\n", stderr);
            has_begun = 1;
            for (struct timespec used = {0}; used.tv_nsec < 50000000;) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
            fputs("total time = 70.00 ms\n", stderr);
            return none;
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, NULL, write_log, NULL);
            while (!has_begun) {}
            pthread_create(&thread, NULL, spin, NULL);
        }"#;
    let project = Project::empty();
    project.write(&[("all/b1/main.c", program)]);
    Outcome::from(project.program("cc").args(["-pthread", "all/b1/main.c", "-o", "all/b1/llama-cli"])).expect(0);
    project.run(&format!("{ONCE} --synth tiny")).expect(0);
    let row = project.rows().remove(0);
    assert!(row["total time"] == "70" && row["cpu_s"].parse::<f64>().unwrap() < 0.7, "{row:?}");
}

#[test]
fn a_wrapper_that_drops_the_users_variables_is_refused() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", TIMING);
    let sweep = |wrap: &str| project.run(&format!("{ONCE} --synth tiny --env GGML_A=1 --wrap '{wrap}'"));
    sweep("env -i PATH=/usr/bin:/bin").expect(2).says("does not pass GGML_A on");
    sweep("nice").expect(0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_releases_own_libraries_go_before_those_on_the_users_path() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", &format!("echo \"<$LD_LIBRARY_PATH>\"; {TIMING}"));
    project.write(&[("all/b1/libllama.so", "")]);
    project.run(&format!("{ONCE} --synth tiny --env LD_LIBRARY_PATH=/opt/other")).expect(0);
    assert!(project.logs().contains("/b1:/opt/other>"), "{}", project.logs());
}

/// The figures of one run of the real b9222, and its log.
fn real_run(project: &Project, flags: &str) -> Option<(Row, String)> {
    let folder = word(&real_releases()?);
    _ = std::fs::remove_dir_all(project.out());
    project.run(&format!("sweep --binaries {folder} --from b9222 --synth tiny --threads 1 --runs 1 {flags}")).expect(0);
    Some((project.rows().remove(0), project.logs()))
}

#[test]
fn real_programs_give_the_figures_that_they_print() {
    let project = Project::empty();
    let Some((row, log)) = real_run(&project, "--workload perplexity") else { return };
    let printed: f64 = log.split_once("Final estimate: PPL = ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!((row["perplexity"].parse::<f64>().unwrap() / printed - 1.0).abs() < 1e-9, "{printed} {row:?}");
    let Some((row, log)) = real_run(&project, "--workload batched-bench") else { return };
    for column in ["pp128_tg32_b4_tokens_per_s", "prompt_tokens_per_s"] {
        assert!(log.contains(&format!(" {:.2} |", row[column].parse::<f64>().unwrap())), "{row:?} {log}");
    }
    let Some((row, log)) = real_run(&project, "--workload kl-divergence") else { return };
    assert!(log.contains("Mean    KLD:") && row["kl_divergence"].parse::<f64>().unwrap() < 1e-3, "{row:?} {log}");
}

#[test]
fn a_real_server_shows_what_its_prompt_cache_saves_in_a_conversation() {
    let project = Project::empty();
    let flags = "--workload server --turns 3 --requests 1 --max-tokens 4";
    let Some((cached, _)) = real_run(&project, flags) else { return };
    project.write(&[("off.json", r#"{"cache_prompt": false}"#)]);
    let Some((uncached, _)) = real_run(&project, &format!("{flags} --request off.json")) else { return };
    let again = |row: &Row| row["reprocessed_tokens"].parse::<f64>().unwrap();
    assert!(again(&cached) <= 1.0 && again(&uncached) > 100.0, "{cached:?} {uncached:?}");
}

#[test]
fn the_users_requests_reach_the_server() {
    let mut project = Project::empty();
    project.write(&[
        ("Makefile", "server: examples/server/server.c\n\t$(CC) -I. -pthread $< -o server\n"),
        ("examples/server/server.c", include_str!("../../fixtures/fake-llama/server.c")),
        ("ggml/include/gguf.h", ""),
    ]);
    project.turn(r#"ALSO dprintf(2, "%s\n", request)"#);
    let curl = "curl http://example.invalid/v1/chat/completions -H 'Authorization: Bearer sesame' \\\n \
                -d '{\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}], \"n_predict\": 2, \"stream\": false}'";
    project.write(&[("fields.json", r#"{"n_probs": 5}"#), ("curl.txt", curl), ("prompts.txt", "my own words")]);
    let sent = |flags: &str| {
        _ = std::fs::remove_dir_all(project.out());
        project.run(&format!("sweep --workload server --synth tiny --runs 1 --requests 1 {flags}")).expect(0);
        let logs = project.logs();
        let body: Value = serde_json::from_str(logs.lines().rfind(|line| line.starts_with('{')).unwrap()).unwrap();
        (body, logs)
    };
    let (body, logs) = sent("--request fields.json --dataset prompts.txt --route completions");
    assert_eq!((&body["n_probs"], &body["prompt"]), (&5.into(), &"my own words".into()));
    assert!(logs.contains("POST /v1/completions"));
    let (body, logs) = sent("--request curl.txt");
    assert_eq!(
        (&body["messages"][0]["content"], &body["max_tokens"], &body["stream"]),
        (&"hi".into(), &2.into(), &true.into())
    );
    assert!(logs.contains("POST /v1/chat/completions") && logs.contains("Bearer [secret#"), "{logs}");
    assert!(!logs.contains("sesame"), "{logs}");
    project.run("sweep --synth tiny --request curl.txt").expect(2).says("--workload server");
}

#[test]
fn each_depth_of_the_forks_sweep_is_a_test_of_its_own() {
    let project = Project::empty();
    let table = "|  PP |  TG | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s |\n|---|---|---|---|---|---|---|\n\
                 | 512 | 128 |    0 |  1.024 |   500.00 |  6.400 |    20.00 |\n\
                 | 512 | 128 |  512 |  1.280 |   400.00 |  8.000 |    16.00 |";
    stand_in(&project, "b1/llama-sweep-bench", "", &format!("echo '{table}'"));
    project.run(&format!("{ONCE} --synth tiny --workload sweep-bench")).expect(0);
    let row = project.rows().remove(0);
    assert_eq!((&*row["tokens_per_s"], &*row["pp512_tg128_d512_tokens_per_s"]), ("20", "16"));
}

#[test]
fn a_program_that_starts_only_behind_its_wrapper_is_asked_for_its_flags_there() {
    let project = Project::empty();
    stand_in(&project, "b1/main", "", "");
    let help = r#"[ "$WRAPPED$GIVEN" = 12 ] || exit 127; [ "$1" = --help ] && echo --top_k && exit"#;
    project.write(&[("all/b1/main", &format!("#!/bin/sh\n{help}\necho \"given: $*.\"; {TIMING}"))]);
    project.run(&format!("{ONCE} --synth tiny --wrap 'env WRAPPED=1' --env GIVEN=2 -- --top-k 1")).expect(0);
    assert!(project.logs().contains("--top_k 1"), "{}", project.logs());
}
