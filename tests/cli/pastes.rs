//! Reports as people paste them: whose each run is, which runs are one test, and what an import says of them.

use std::fs;

use serde_json::{Value, json};

use crate::project::*;

fn import(text: &str, flags: &str) -> (Project, Outcome) {
    let project = Project::empty();
    project.write(&[("paste", text)]);
    let outcome = project.run(&format!("import paste --out llamatrack-results {flags}"));
    (project, outcome)
}

fn report(name: &str) -> String {
    fs::read_to_string(fixture("inputs/reports").join(name)).unwrap()
}

/// Each run as its commit, its test, and its figures per token.
#[track_caller]
fn runs_of(text: &str) -> Vec<String> {
    let (project, outcome) = import(text, "--json");
    let json = outcome.expect(0).json();
    let describe = |run: &Value| {
        let test = run["test"].as_str().or(run["workload"].as_str()).unwrap();
        let mut words = format!("{} {test}", run["commit"].as_str().unwrap_or("?"));
        for metric in ["prompt_token_ms", "token_ms", "perplexity"] {
            words.extend(run["metrics"][metric].as_f64().map(|value| format!(" {}", (value * 1e3).round() / 1e3)));
        }
        words
    };
    let runs: Vec<String> = json["runs"].as_array().unwrap().iter().map(describe).collect();
    assert_eq!(project.rows().len(), runs.len(), "some of {runs:?} were pooled");
    runs
}

fn eval(token_ms: u32) -> String {
    format!("llama_print_timings: eval time = {}.00 ms / 100 runs ({token_ms}.00 ms per token)\n", token_ms * 100)
}

fn table(rate: u32) -> String {
    format!("| model | test | t/s |\n| --- | --: | --: |\n| llama 7B Q4_0 | tg128 | {rate}.00 ± 0.10 |\n\n")
}

#[test]
#[ignore = "slow"]
fn each_report_gives_its_runs_under_their_own_commits_and_pools_none() {
    let cases = [
        ("trimmed-blocks.md", "? main 40, ? main 100 64"),
        ("server-build-info.log", "2fb92678 main 2 20, 0c4b3e5a main 3.2 32"),
        ("prose-labels.md", "5d1e7a90 main 16 100, c03b44e1 main 10 70"),
        (
            "distant-build-line.md",
            "1b7c9e42 pp1024 1.429, 1b7c9e42 tg256 25, ? pp1024 2.857, ? tg256 25.641, e4a0d5c3 pp512 1.111",
        ),
        (
            "sweep-bench-depth.md",
            "? pp1024 2, ? tg256 50, ? pp1024 @ d1024 2.5, ? tg256 @ d1024 62.5, ? pp1024 @ d2048 4, ? tg256 @ d2048 100",
        ),
        (
            "batched-prompt-length.md",
            "? pp256 x1 1, ? tg64 @ d256 x1 10, ? pp4096 x1 1.25, ? tg64 @ d4096 x1 20, 7a2c4e6f pp512 1.01",
        ),
        ("pooled-settings.md", "2e8d0a6c tg128 50, 2e8d0a6c tg128 25"),
        ("renamed-model.md", "4b0e7c1 pp64 50, 93fa25d6 pp64 100"),
        ("cli-summary.txt", "5e1c9a7d3 main 8 125"),
        ("compare-script.md", "master pp512 0.25, my-branch pp512 0.4, master tg128 8, my-branch tg128 8"),
        ("batched-jsonl.jsonl", "? pp256 x1 1.25, ? tg64 @ d256 x1 25, ? pp256 x2 1, ? tg64 @ d256 x2 15.625"),
        ("perplexity.txt", "6c0a1e5b perplexity 7.123"),
        ("ollama.txt", "? ollama 10 25"),
        ("server-progress.log", "? main 40"),
        ("hand-table.txt", "b4100 main 20, b4101 main 31.25, b4200 main 32"),
        ("approximate-column.md", "b9100 pp4096 1.25, b9100 tg64 20, b9180 pp4096 2.5, b9180 tg64 20"),
        ("hand-table.md", "4c1e07ab9 main 12.5, d93a5f216 main 16"),
        ("server-progress-n-gen.log", "? main 25"),
        ("build-line-above.md", "7d20c9e41 tg128 20, e65b1a0f3 tg128 25"),
    ];
    for (name, expected) in cases {
        assert_eq!(runs_of(&report(name)).join(", "), expected, "{name}");
    }
    let (project, _) = import(&report("sweep-bench-depth.md"), "");
    assert!(project.column("commit").windows(2).all(|pair| pair[0] == pair[1]));
    let (project, _) = import(&report("renamed-model.md"), "");
    assert_eq!(project.column("setup")[0], project.column("setup")[1]);
    let ollama = import(&report("ollama.txt"), "--json").1.expect(0).json();
    assert_eq!([&ollama["runs"][0]["metrics"]["load_ms"], &ollama["runs"][0]["metrics"]["total_ms"]], [50.0, 5250.0]);
}

#[test]
fn koboldcpps_lines_are_read_under_its_versions() {
    let paste = "KoboldCpp 1.100:\n\nProcess:2.00s (500.00T/s), Generate:10.00s (10.00T/s), Total:12.00s\n\n\
                 KoboldCpp 1.99:\n\nProcess:2.00s (2.0ms/T = 500.00T/s), Generate:5.00s (50.0ms/T = 20.00T/s)\n";
    import(paste, "").1.expect(0).says(r#"from "KoboldCpp 1.99" to "KoboldCpp 1.100""#).says("20.00 to 10.00 tokens/s");
}

#[test]
fn what_cannot_be_read_rightly_is_refused_with_its_cause() {
    import(&report("whisper.txt"), "").1.expect(1).says("whisper.cpp");
    import(&report("sql-extra-value.sql"), "").1.expect(1).says("12 values for 11 columns");
}

#[test]
fn a_line_gives_its_commit_only_to_the_figures_that_are_surely_of_it() {
    let (fast, slow) = (eval(20), eval(40));
    let load = "llama_print_timings: load time = 5.00 ms\n";
    let cases = [
        (format!("version: 900 (abc1234)\n\nIt was fine last month:\n{fast}"), "? main 20"),
        (
            format!("build: 900 (abc1234) with cc\nOnce upon a time.\n{load}{slow}\n{load}{fast}"),
            "abc1234 main 40, ? main 20",
        ),
        (format!("before abc1234:\n{fast}\nabc1234:\n{slow}"), "? main 20, abc1234 main 40"),
        (format!("{fast}b4000\n\n{slow}b4100\n"), "? main 20, ? main 40"),
        (
            format!("{}Then I updated.\n\n{}build: abc1234 (900)\n", table(50), table(25)),
            "? tg128 20, abc1234 tg128 40",
        ),
        (
            format!("build: abc1234 (900)\n{}build: def5678 (950)\n{}", table(50), table(25)),
            "abc1234 tg128 20, def5678 tg128 40",
        ),
        (format!("$ ./llama-b4000-bin/llama-cli -n 100\n{fast}"), "b4000 main 20"),
    ];
    for (text, expected) in cases {
        assert_eq!(runs_of(&text).join(", "), expected, "{text}");
    }
    import(&report("prose-labels.md"), "").1.expect(0).says("c03b44e1, named on line 8");
}

#[test]
fn one_commit_under_two_captions_or_commands_is_two_tests_and_a_repeat_is_one() {
    let build = "build: abc1234 (900)\n\n";
    assert_eq!(runs_of(&format!("Laptop:\n{}{build}Desktop:\n{}{build}", table(10), table(50))).len(), 2);
    let call = |variable: &str, rate: u32| format!("$ {variable}./llama-bench -m a.gguf\n{}{build}", table(rate));
    assert_eq!(runs_of(&(call("", 10) + &call("FORCE_MMQ=1 ", 50))).len(), 2);
    let (project, _) = import(&(call("", 10) + &call("", 11)), "");
    assert_eq!(project.column("runs"), ["2"]);
    let (project, _) = import("commit,batch,eval token time\nabc1234,1,10\nabc1234,8,20\n", "");
    assert_eq!(project.column("runs"), ["1", "1"]);
}

#[test]
fn a_before_and_an_after_are_compared_oldest_first_if_they_ran_the_same_test() {
    let newest_first = format!("{}build: def5678 (950)\n\n{}build: abc1234 (900)\n", table(40), table(50));
    let (project, outcome) = import(&newest_first, "");
    outcome.expect(0).says("from abc1234 to def5678:").says("50.00 to 40.00 tokens/s  -20.0%  slower");
    assert_eq!(project.column("commit"), ["abc1234", "def5678"]);
    import(&format!("Now:\n{}Before:\n{}", eval(40), eval(20)), "").1.expect(0).says("from \"Before\" to \"Now\":");
    let outcome = import(&newest_first.replacen("7B", "13B", 1), "").1.expect(0).says("they differ in model");
    assert!(!outcome.stdout.contains("slower"));
}

#[test]
fn rows_with_no_figures_and_unknown_tables_are_counted_aloud() {
    let more = "| llama 7B Q4_0 | pp512 | nan ± nan |\n\n| card | price |\n|---|---|\n| a | 3 |\n";
    import(&(table(50) + more), "").1.expect(0).says("1 × a row with no figures (line 5)").says("1 × a table with");
}

#[test]
fn a_unit_in_a_cell_or_a_header_is_converted_or_refused() {
    let sheet =
        |row: &str| import(&format!("commit,load time (s),eval token time,max memory rss (KB)\n{row}\n"), "--json").1;
    let metrics = sheet("abc1234,2.5,1.5 s,4 GB").expect(0).json()["runs"][0]["metrics"].clone();
    assert_eq!(metrics, json!({ "load_ms": 2500.0, "token_ms": 1500.0, "peak_rss_kb": 4194304.0 }));
    sheet("abc1234,2.5,1.5 GB,4").expect(1).says("`eval token time` on line 2 is in no unit that fits it");
}

#[test]
fn our_own_csv_keeps_its_failures_reasons_and_a_step_behind_one_has_two_suspects() {
    let mut sheet = "commit,eval token time,status,date,note\n".to_owned();
    for index in 0..13 {
        let (figure, status, note) = match index {
            0..6 => ("10", "ok", ""),
            6 => ("", "build-failed", "ggml.c:3: error: no such type; see logs/6.log"),
            _ => ("15", "ok", ""),
        };
        sheet += &format!("abcdef{index:02},{figure},{status},2024-01-{:02}T00:00:00Z,{note}\n", index + 1);
    }
    let (project, outcome) = import(&sheet, "");
    outcome.expect(0).says("13 runs read, 1 with no figures");
    assert_eq!(project.column("note")[6], "ggml.c:3: error: no such type");
    project.run("report --format markdown").expect(0).says("one of 2 commits");
}

#[test]
fn blocks_that_nothing_shows_to_be_a_before_and_an_after_are_not_compared() {
    let texts = [
        format!("Mine:\n{}\nMy friend's:\n{}", eval(20), eval(40)),
        format!("Before:\nllama-cli\n```\n{}Exiting\n```\nAfter:\nllama-server\n```\n{}```\n", eval(20), eval(40)),
    ];
    for text in texts {
        assert_eq!(import(&text, "--json").1.expect(0).json()["changes"], json!([]), "{text}");
    }
}

#[test]
fn a_typed_table_versions_and_a_prompts_progress_are_read() {
    let typed =
        "      | small  | large\n------\nb4000 | 50 t/s | 20 t/s\nb4001 | 40 t/s | 10 t/s\n      | -20%   | -50%\n";
    assert_eq!(runs_of(typed).join(", "), "b4000 main 20, b4000 main 50, b4001 main 25, b4001 main 100");
    import(typed, "").1.expect(0).says("column=large, generation  20.00 to 10.00 tokens/s");
    let versions = "0.10.0:\neval rate: 10.00 tokens/s\n\n0.9.5:\neval rate: 20.00 tokens/s\n";
    import(versions, "").1.expect(0).says("from \"0.9.5\" to \"0.10.0\":");
    let start = "1.00.000.000 I slot print_timing: id  0 | task 4 |";
    let progress = format!(
        "{start} prompt processing, n_tokens = 2000, progress = 0.50, t = 4.00 s / 500.00 tokens per second\n\
         {start} prompt processing, n_tokens = 4000, progress = 1.00, t = 10.00 s / 400.00 tokens per second\n\
         {start} n_decoded = 100, tg = 25.00 t/s\n"
    );
    assert_eq!(runs_of(&progress), ["? main 2.5 40"]);
}

fn metrics_of(text: &str) -> Vec<Value> {
    let json = import(text, "--json").1.expect(0).json();
    json["runs"].as_array().unwrap().iter().map(|run| run["metrics"].clone()).collect()
}

#[test]
fn a_column_or_a_cell_that_is_left_out_is_named() {
    let text = "| build | long prompt (t/s) | pp64 | tg64 |\n|---|---|---|---|\n| b9100 | 800.0 | about 90 | 50.0 |\n";
    assert_eq!(runs_of(text), ["b9100 tg64 20"]);
    import(text, "").1.says("under `long prompt (t/s)`").says("under `pp64`");
    assert_eq!(runs_of("commit,eval token time,t/s\nabc1234,20,50\n"), ["abc1234 main 20"]);
}

#[test]
fn a_remark_below_a_builds_heading_never_hands_a_table_to_the_next_build() {
    let side = |build: &str, rate| format!("build: {build}\n\nWith the fans at full speed\n\n{}", table(rate));
    assert_eq!(runs_of(&(side("7d20c9e41 (8800)", 50) + &side("e65b1a0f3 (8900)", 40))), ["? tg128 20", "? tg128 25"]);
}

#[test]
fn the_figures_around_the_timing_lines_are_kept_and_timers_that_were_off_are_not() {
    let shares = metrics_of(&report("draft-acceptance.log")).into_iter().map(|run| run["draft_acceptance"].clone());
    assert_eq!(Vec::from_iter(shares), [0.75, 0.4]);
    assert_eq!(metrics_of(&report("timers-off.log")), [json!({ "load_ms": 900.0, "total_ms": 4100.0 })]);
    assert_eq!(metrics_of("Mean    KLD:   0.012500 ±   0.000100\n"), [json!({ "kl_divergence": 0.0125 })]);

    let buffer = |place: &str, mib: u32| format!("load_tensors: {place} model buffer size = {mib}.00 MiB\n");
    let runs = metrics_of(&[buffer("CUDA0", 0), buffer("CUDA0", 400), buffer("CPU", 30), eval(20), eval(25)].concat());
    assert_eq!([&runs[0]["model_buffers_mb"], &runs[1]["model_buffers_mb"]], [&json!(430.0), &Value::Null]);
}
