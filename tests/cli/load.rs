use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::project::*;

const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\n";
const OK: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";

struct Mock {
    url: String,
    /// Each POST's head and body.
    seen: Arc<Mutex<Vec<(String, Value)>>>,
}

/// `answer` is given the number of the POST.
fn mock(answer: fn(usize, &mut TcpStream) -> std::io::Result<()>) -> Mock {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mock = Mock { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
    let seen = mock.seen.clone();
    let serve = move |mut client: TcpStream| {
        let mut reader = BufReader::new(&client);
        let head: String = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .map(|line| line + "\n")
            .collect();
        let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()) else {
            return write!(client, "{OK}{}", json!({ "data": [{ "id": "org/tiny model" }] }));
        };
        let body = serde_json::from_reader(reader.take(length))?;
        let mut seen = seen.lock().unwrap();
        seen.push((head, body));
        let number = seen.len() - 1;
        drop(seen);
        answer(number, &mut client)
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(client));
        }
    });
    mock
}

fn three_tokens(_: usize, client: &mut TcpStream) -> std::io::Result<()> {
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 11, "completion_tokens": 4 } });
    write!(client, "{OK}{}data: {usage}\n\ndata: [DONE]\n\n", TOKEN.repeat(3))
}

fn read_json(project: &Project, name: &str) -> Value {
    serde_json::from_slice(&fs::read(project.repo().join(name)).unwrap()).unwrap()
}

#[test]
fn llmperfs_flags_give_llmperfs_files_and_the_key_is_in_none() {
    let (project, mock) = (Project::empty(), mock(three_tokens));
    let line = "load --mean-input-tokens 40 --stddev-input-tokens 5 --max-num-completed-requests 6 --num-concurrent-requests 2 \
                --results-dir out --metadata team=a --additional-sampling-params '{\"top_k\":1}' --json";
    let run = || {
        Outcome::from(
            project
                .command(line)
                .env("OPENAI_API_BASE", format!("{}/v1", mock.url))
                .env("OPENAI_API_KEY", "sk-private"),
        )
    };
    let summary = run().expect(0).json();
    assert_eq!(read_json(&project, "out/org-tiny-model_40_150_summary.json"), summary);
    for (key, value) in [
        ("model", json!("org/tiny model")),
        ("results_num_completed_requests", json!(6)),
        ("results_number_output_tokens_mean", json!(4.0)),
        ("results_number_input_tokens_max", json!("11")),
        ("results_error_code_frequency", json!("{}")),
        ("output_tokens_counted_by", json!("usage")),
        ("additional_sampling_params_top_k", json!(1)),
        ("team", json!("a")),
    ] {
        assert_eq!(summary[key], value, "{key}");
    }
    assert_eq!(
        read_json(&project, "out/org-tiny-model_40_150_individual_responses.json")[5]["number_total_tokens"],
        15
    );
    assert!(
        files(&project.repo().join("out")).values().all(|bytes| !String::from_utf8_lossy(bytes).contains("sk-private"))
    );

    run().expect(0);
    let seen = mock.seen.lock().unwrap();
    assert!(
        seen.iter()
            .all(|(head, _)| head.starts_with("POST /v1/chat/completions") && head.contains("Bearer sk-private"))
    );
    let bodies = std::collections::BTreeSet::from_iter(seen.iter().map(|(_, body)| body.to_string()));
    assert_eq!((seen.len(), bodies.len()), (12, 6), "prompts differ within a test, and repeat in the next");
    project.run("load --url localhost:1 --llm-api anthropic").expect(2).says("OpenAI-compatible");
}

#[test]
fn every_kind_of_failure_is_counted_and_named() {
    let mock = mock(|number, client| match number {
        0 => write!(client, "HTTP/1.1 401 Unauthorized\r\nConnection: close\r\n\r\nbad key sk-private"),
        1 => write!(client, "{OK}{TOKEN}"),
        2 => write!(client, "{OK}{TOKEN}").map(|()| std::thread::sleep(Duration::from_secs(30))),
        3 => [OK].into_iter().chain(std::iter::repeat(TOKEN)).try_for_each(|text| {
            std::thread::sleep(Duration::from_millis(10));
            client.write_all(text.as_bytes())
        }),
        4 => write!(client, "{OK}data: {{oops\n\n"),
        5 => write!(client, "{OK}data: {{\"error\":{{\"code\":503,\"message\":\"busy\"}}}}\n\n"),
        6 => write!(client, "{OK}data: {}", "x".repeat(5 << 20)),
        7 => Ok(()),
        _ => three_tokens(number, client),
    });
    let project = Project::empty();
    let line = format!(
        "load --url {} --model m --requests 10 --stall-timeout 3 --request-timeout 6 --out out --json",
        mock.url
    );
    let summary = Outcome::from(project.command(&line).env("OPENAI_API_KEY", "sk-private")).expect(0).json();
    assert_eq!(
        (&summary["results_error_rate"], &summary["results_error_code_frequency"]),
        (&json!(0.8), &json!("{-1: 6, 401: 1, 503: 1}"))
    );
    let each = read_json(&project, "out/m_550_150_individual_responses.json").to_string();
    for cause in
        ["bad key [secret]", "was cut", "stalled", "did not end", "malformed", "busy", "over the limit", "no answer"]
    {
        assert!(each.contains(cause), "{cause} in {each}");
    }

    // The other end of a connection holds a port on which nothing listens.
    let taken = TcpStream::connect(&mock.url["http://".len()..]).unwrap();
    project
        .run(&format!("load --url {} --requests 2", taken.local_addr().unwrap()))
        .expect(1)
        .says("2 × no answer")
        .says("refused");
}

#[test]
fn scenarios_are_judged_as_loadgen_judges_them_and_the_audit_file_overrides_all() {
    let (project, mock) = (Project::empty(), mock(three_tokens));
    let load = |line: &str| {
        project
            .run(&format!("load --url {} --mean-input-tokens 5 --stddev-input-tokens 0 --out out {line}", mock.url))
            .expect(0)
    };
    load("--scenario single-stream --requests 63").says("Result is : INVALID");
    load("--scenario single-stream --requests 64").says("Result is : VALID");
    load("--scenario offline --requests 100 --trace trace.json").says("Samples per second").says("Result is : VALID");
    assert!(read_json(&project, "trace.json").as_array().unwrap().len() >= 100);
    load("--scenario server --rate 400 --requests 459 --latency-limit 60000").says("Result is : VALID");
    load("--scenario server --rate 400 --requests 459 --ttft-limit 0.001").says("Result is : INVALID");
    let summary = fs::read_to_string(project.repo().join("out/mlperf_log_summary.txt")).unwrap();
    assert!(summary.contains("Performance constraints satisfied : NO"), "{summary}");

    project.write(&[
        ("a.conf", "*.*.min_duration = 0\n*.*.min_query_count = 5\n"),
        ("b.conf", "*.SingleStream.min_query_count = 7\n"),
    ]);
    let sent = || {
        load("--scenario single-stream --mlperf-conf a.conf --user-conf b.conf --json").json()["results_num_requests_started"].clone()
    };
    assert_eq!(sent(), 7);
    project.write(&[("audit.conf", "*.*.min_query_count = 9\n")]);
    assert_eq!(sent(), 9);
}

#[test]
fn an_accuracy_run_stores_each_samples_greedy_output_and_scores_it() {
    let (project, mock) = (Project::empty(), mock(three_tokens));
    project.write(&[("set.csv", "My prompts\n\nid;Prompt\n1;one\n2;\"two; too\"\n")]);
    let line = format!(
        "load --url {} --dataset set.csv --accuracy --out out --score-cmd 'grep -c hihihi \"$LLAMATRACK_OUTPUTS\"'",
        mock.url
    );
    project.run(&line).expect(0).says("score: 2");
    assert_eq!(
        read_json(&project, "out/mlperf_log_accuracy.json")[1]["data"].as_str().unwrap().to_lowercase(),
        "686968696869"
    );
    assert!(fs::read_to_string(project.repo().join("out/outputs.jsonl")).unwrap().contains("two; too"));
    assert!(mock.seen.lock().unwrap().iter().all(|(_, body)| body["temperature"] == 0));
}

#[test]
fn a_reply_with_no_text_has_no_ttft_and_does_not_meet_its_limit() {
    let silent = mock(|_, client| write!(client, "{OK}data: {{\"choices\":[{{\"finish_reason\":\"stop\"}}]}}\n\n"));
    let line =
        format!("load --url {} --scenario server --rate 900 --requests 459 --ttft-limit 0.001 --json", silent.url);
    let summary = Project::empty().run(&line).expect(0).json();
    assert_eq!((&summary["result"], &summary["results_ttft_s_mean"]), (&json!("INVALID"), &Value::Null));
}

#[test]
#[ignore = "slow"]
fn the_peak_is_below_the_rate_at_which_requests_fail() {
    // The first two trials pass, and then one request in each fails.
    let tiring = mock(
        |number, client| if number > 2 * 459 && number % 459 == 7 { Ok(()) } else { three_tokens(number, client) },
    );
    let line = format!(
        "load --url {} --scenario server --rate 1000 --requests 459 --latency-limit 60000 --find-peak --json",
        tiring.url
    );
    assert_eq!(Project::empty().run(&line).expect(0).json()["peak_rate"], 2000.0);
}

#[test]
fn a_second_test_keeps_the_first_ones_files_and_figures_are_shown_if_none_can_be_written() {
    let (project, mock) = (Project::empty(), mock(three_tokens));
    let load = |more: &str| project.run(&format!("load --url {} --model m --out out {more}", mock.url));
    load("--requests 2").expect(0);
    load("--requests 3").expect(0).says("earlier-1");
    assert_eq!(read_json(&project, "out/earlier-1/m_550_150_summary.json")["results_num_requests_started"], 2);
    assert_eq!(read_json(&project, "out/m_550_150_summary.json")["results_num_requests_started"], 3);
    // The scorer runs before the summary is written, and takes the folder away.
    load("--requests 2 --accuracy --score-cmd 'rm -r out; echo 1'").expect(1).says("cannot write").says("ttft_ms");
}
