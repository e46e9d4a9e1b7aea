use super::*;
use crate::llama::era::Era;
use crate::record::metric::{PEAK_RSS_KB, PROMPT_TOKEN_MS, TPOT_MS, TTFT_MS};
use crate::record::{Status, split_words};

/// A pasted command, which has no arguments but its own.
fn pasted(command: &str) -> CellPlan {
    let words = split_words(command).unwrap();
    CellPlan {
        kind: Some(words[0].clone()),
        arguments: words[1..].into(),
        has_default_arguments: false,
        ..CellPlan::default()
    }
}

fn run_of(plan: &CellPlan, output: &str) -> Sample {
    let reading = crate::workload::open(plan, 1).unwrap().1.read(&Era::default(), output);
    Sample { metrics: reading.metrics, labels: reading.labels, done: reading.done, ..Sample::new(Status::Ok, "") }
}

/// The arguments and the metric of each form, cheapest first, and last of the test alone.
fn shown(plan: &CellPlan, metric: &str, run: &Sample) -> Vec<String> {
    let Forms { alone, cheaper } = forms(plan, 1, metric, run);
    let all: Vec<Form> = cheaper.into_iter().chain(alone).collect();
    assert!(all.is_sorted_by(|a, b| a.share < b.share) && all.iter().all(|form| form.share > 0.0 && form.share < 1.0));
    all.iter().map(|form| format!("{}: {}", form.plan.arguments.join(" "), form.metric)).collect()
}

/// What `llama-bench` prints for each of these fields, depths and sizes, at 1,000 and 50 tokens a second.
fn bench_rows(fields: &[&str], depths: &[u64], sizes: &[(u64, u64)]) -> String {
    let mut lines = String::new();
    for field in fields {
        for depth in depths {
            for (prompt, generated) in sizes {
                let rate = if *generated == 0 { 1000 } else { 50 };
                lines += &format!(
                    r#"{{{field}, "n_prompt": {prompt}, "n_gen": {generated}, "n_depth": {depth}, "avg_ts": {rate}}}"#
                );
                lines += "\n";
            }
        }
    }
    lines
}

#[test]
fn a_row_of_llama_bench_is_run_alone_and_then_ever_shorter() {
    let plan = pasted("llama-bench --cache-type-k f16,q8_0 -p 2048 -d 0 -d 16384 -fa 1");
    let run =
        run_of(&plan, &bench_rows(&[r#""type_k": "f16""#, r#""type_k": "q8_0""#], &[0, 16384], &[(2048, 0), (0, 128)]));
    assert_eq!(
        shown(&plan, "pp2048_d16384_2_token_ms", &run),
        [
            "-fa 1 -ctk q8_0 -p 512 -n 0 -r 1: prompt_token_ms",
            "-fa 1 -ctk q8_0 -p 512 -n 0 -d 4096 -r 1: prompt_token_ms",
            "-fa 1 -ctk q8_0 -p 2048 -n 0 -d 16384 -r 1: prompt_token_ms",
            "-fa 1 -ctk q8_0 -p 2048 -n 0 -d 16384: prompt_token_ms",
        ]
    );
    assert_eq!(shown(&plan, "tg128_2_tokens_per_s", &run)[0], "-fa 1 -ctk q8_0 -p 0 -n 32 -r 1: tokens_per_s");
    assert_eq!(shown(&plan, PEAK_RSS_KB, &run)[0], "--cache-type-k f16,q8_0 -fa 1 -p 0 -n 1 -r 1: peak_rss_kb");
    // Five repeats of 128 tokens at 20 ms, of four rows of each kind that take 165.9 s in all.
    assert!((forms(&plan, 1, TOKEN_MS, &run).alone.unwrap().share - 12.8 / 165.9).abs() < 1e-3);
}

#[test]
fn a_form_of_llama_bench_names_the_metric_that_its_run_gives() {
    let plan = pasted("llama-bench -pg 1024,64 -d 4096");
    let run = run_of(&plan, &bench_rows(&[r#""poll": 50"#], &[4096], &[(512, 0), (0, 128), (1024, 64)]));
    let alone = forms(&plan, 1, "pp1024_tg64_d4096_token_ms", &run).alone.unwrap();
    assert_eq!(alone.plan.arguments.join(" "), "-p 0 -n 0 -pg 1024,64 -d 4096");
    assert!(run_of(&plan, &bench_rows(&[r#""poll": 50"#], &[4096], &[(1024, 64)])).metrics.contains_key(&alone.metric));
}

#[test]
fn a_row_that_no_known_flag_singles_out_has_no_shorter_form() {
    let plan = pasted("llama-bench -mla 1,3");
    let run = run_of(&plan, &bench_rows(&[r#""mla_attn": 1"#, r#""mla_attn": 3"#], &[0], &[(0, 128)]));
    assert_eq!(shown(&plan, "tg128_2_token_ms", &run), [""; 0]);
}

#[test]
fn the_generator_makes_fewer_tokens_and_drops_a_long_prompt() {
    let plan = pasted("llama-cli -f story.txt --n-predict 512 -c 8192");
    let lines = "prompt eval time = 4000.00 ms / 4000 tokens (1.00 ms per token)\n\
                 eval time = 10220.00 ms / 511 runs (20.00 ms per token)";
    let run = run_of(&plan, lines);
    assert_eq!(
        shown(&plan, TOKEN_MS, &run),
        ["-c 8192 -n 32 -p Here is a long story:: token_ms", "-f story.txt -c 8192 -n 32: token_ms"]
    );
    assert_eq!(shown(&plan, PROMPT_TOKEN_MS, &run), ["-f story.txt -c 8192 -n 2: prompt_token_ms"]);
    assert_eq!(shown(&plan, "load_ms", &run)[0], "-c 8192 -n 2 -p Here is a long story:: load_ms");
    assert_eq!(shown(&plan, "wall_s", &run), [""; 0]);
}

#[test]
fn a_server_gets_fewer_requests_and_keeps_its_context_and_its_streams() {
    let traffic = crate::settings::Traffic { requests: 32, streams: 4, prompt_words: 1000, tokens: 256 };
    let plan = CellPlan { kind: Some("server".into()), traffic, ..CellPlan::default() };
    let metrics = [(TTFT_MS.to_owned(), 2000.0), (TPOT_MS.to_owned(), 20.0)].into();
    let run = Sample { metrics, ..Sample::new(Status::Ok, "") };
    let loads =
        |metric| Vec::from_iter(forms(&plan, 1, metric, &run).cheaper.iter().map(|form| form.plan.traffic.to_string()));
    let load = |words: u32, tokens: u32| format!("4 requests, 4 at once, {words} words in, {tokens} tokens out");
    assert_eq!(loads(TPOT_MS), [load(32, 32), load(1000, 32), load(1000, 256)]);
    assert_eq!(loads(TTFT_MS), [load(1000, 2), load(1000, 256)]);
    assert_eq!(loads("ttft_p99_ms"), [""; 0]);
    assert_eq!(shown(&plan, PEAK_RSS_KB, &run)[0], "-c 33024: peak_rss_kb");
}

#[test]
fn a_row_of_batched_bench_is_run_alone() {
    let plan = pasted("llama-batched-bench -npp 32 -ntg 16 -npl 1,2");
    let run = run_of(&plan, include_str!("../../../fixtures/logs/gguf/b9222-batched-bench.md"));
    let forms = shown(&plan, "pp32_tg16_b2_prompt_token_ms", &run);
    assert_eq!(forms, ["-npp 32 -ntg 1 -npl 2: prompt_token_ms", "-npp 32 -ntg 16 -npl 2: prompt_token_ms"]);
}

#[test]
fn sweep_bench_stops_at_the_depth_that_moved() {
    let table = |generated: u64, rows: u64| {
        let row = |index| format!("| 512 | {generated} | {} | 1000.00 | 50.00 |\n", 512 * index);
        "| PP | TG | N_KV | S_PP t/s | S_TG t/s |\n".to_owned() + &String::from_iter((0..rows).map(row))
    };
    let plan = pasted("llama-sweep-bench -c 16384");
    assert_eq!(
        shown(&plan, "pp512_tg128_d4096_token_ms", &run_of(&plan, &table(128, 32))),
        [
            "-c 512 -n 32: token_ms",
            "-c 1536 -n 32: pp512_tg32_d1024_token_ms",
            "-c 4608 -n 32: pp512_tg32_d4096_token_ms",
            "-c 4608: pp512_tg128_d4096_token_ms",
        ]
    );
    assert!(run_of(&plan, &table(32, 3)).metrics.contains_key("pp512_tg32_d1024_token_ms"));
}
