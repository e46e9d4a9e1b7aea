use std::fs;

use crate::project::*;

pub const FEW: &str = "--workload server --synth tiny --requests 2 --max-tokens 3";

pub fn servers(knobs: &[&str]) -> Project {
    let mut project = Project::empty();
    project.write(&[
        ("Makefile", "server: examples/server/server.c\n\t$(CC) -I. -pthread $< -o server\n"),
        ("examples/server/server.c", include_str!("../../fixtures/fake-llama/server.c")),
        ("ggml/include/gguf.h", ""),
    ]);
    knobs.iter().for_each(|knobs| project.turn(knobs));
    project
}

fn culprit(project: &Project, line: &str) -> usize {
    let found = project.run(&format!("bisect --good @0 --json {line}")).expect(0).json();
    assert_eq!(found["culprits"].as_array().unwrap().len(), 1, "{found}");
    project.index_of(found["culprits"][0]["commits"][0].as_str().unwrap())
}

#[test]
#[ignore = "slow"]
fn a_planted_delay_and_a_planted_change_of_text_are_both_found() {
    let (slow, both) = ("TTFT_MS 250", "TTFT_MS 250 ; TEXT \"b\"");
    let project = servers(&["", "", slow, slow, both, both]);
    assert_eq!(culprit(&project, &format!("{FEW} --metric ttft_ms --min-effect 200")), 2);
    assert_eq!(culprit(&project, &format!("{FEW} --metric output")), 4);
    project.run(&format!("check --baseline @0 {FEW} --metric output")).expect(1).says("\"aaa aaa\" became \"bbb bbb\"");
    project.run(&format!("compare @0 @3 {FEW} --metric output")).expect(3);
    assert_eq!(project.processes(), [""; 0]);
}

#[test]
#[ignore = "slow"]
fn a_server_that_dies_or_hangs_gets_a_row_and_is_stopped() {
    let project = servers(&["", CRASH, HANG, "ALSO return"]);
    project.run(&format!("sweep {FEW} --runs 1 --timeout 4")).expect(0);
    assert_eq!(project.column("status"), ["ok", "run-failed", "timeout", "run-failed"]);
    let rows = project.rows();
    assert!(
        rows[1]["note"].contains("the server died") && rows[3]["note"].contains("2 of 2 requests failed"),
        "{rows:?}"
    );
    assert!(rows[0]["ttft_p99_ms"].parse::<f64>().unwrap() >= 20.0 && rows[0]["error_rate"] == "0");
    assert_eq!(project.processes(), [""; 0]);
}

#[test]
fn the_users_own_server_is_given_its_port() {
    let project = servers(&[""]);
    project
        .run(&format!("sweep {FEW} --runs 1 --build-cmd make --run-cmd './server $LLAMATRACK_PORT'"))
        .expect(0)
        .says("tpot_ms");

    let busy = servers(&["ALSO while (clock() < CLOCKS_PER_SEC / 5) {}"]);
    busy.run(&format!("sweep {FEW} --build-cmd make --run-cmd './server $LLAMATRACK_PORT; true'")).expect(0);
    assert!(busy.column("cpu_s")[0].parse::<f64>().unwrap() >= 0.18, "the time of the shell's child counts");
}

#[test]
fn the_generators_output_is_bisected_only_if_it_repeats() {
    let project =
        Project::llama(&["", "", "", "ALSO puts(\"other\")", "ALSO puts(\"third\")", "ALSO printf(\"%d\", getpid())"]);
    assert_eq!(culprit(&project, "--bad @4 --synth tiny --metric output"), 3);
    assert!(project.logs().contains("[--top_k][1]"));
    project
        .run("sweep --to @3 --synth tiny --metric output")
        .expect(0)
        .says(&format!("output changes at:\n  {:.9}", project.commits[3]));
    project.run("bisect --good @0 --synth tiny --metric output").expect(4).says("does not repeat its own output");
}

/// The server's clock and ours time the same requests, so they must agree however slow the machine is.
#[test]
#[ignore = "slow"]
fn real_servers_agree_with_their_own_timings() {
    let Some(folder) = std::env::var_os("LLAMATRACK_TEST_RELEASES") else {
        return skip("LLAMATRACK_TEST_RELEASES is not set");
    };
    let project = Project::empty();
    let binaries = shlex::try_quote(folder.to_str().unwrap()).unwrap();
    project.run(&format!("sweep --binaries {binaries} --workload server --threads 1 --runs 1 --requests 5")).expect(0);
    assert_eq!(project.column("commit"), ["b5649", "b7423", "b9222"]);
    for row in project.rows() {
        assert_eq!((row["status"].as_str(), row["error_rate"].as_str()), ("ok", "0"), "{}", project.logs());
        for (ours, its) in [("tpot_ms", "eval token time"), ("ttft_ms", "prompt eval time")] {
            let ratio = row[ours].parse::<f64>().unwrap() / row[its].parse::<f64>().unwrap();
            assert!((0.8..1.3).contains(&ratio), "{ours} in {row:?}");
        }
    }

    project.run("model synth --output m.gguf").expect(0);
    for release in ["b5649", "b9222"] {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let log = project.path("server.log");
        let mut server = project.program(std::path::Path::new(&folder).join(release).join("bin/llama-server"));
        server.args(format!("-m m.gguf -t 1 -c 2048 --host 127.0.0.1 --port {port}").split(' '));
        let mut server =
            server.stdout(std::process::Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        wait_until(|| fs::read_to_string(&log).unwrap().contains("server is listening"));
        let lengths =
            "--mean-input-tokens 200 --stddev-input-tokens 0 --mean-output-tokens 64 --stddev-output-tokens 0";
        let outcome = project
            .run(&format!("load --url 127.0.0.1:{port} --requests 5 --concurrency 1 --warmup 1 {lengths} --json"));
        server.kill().and_then(|()| server.wait()).unwrap();
        let summary = outcome.expect(0).json();
        let median = |name: &str| summary[format!("results_{name}_quantiles_p50")].as_f64().unwrap();
        assert_eq!((median("number_output_tokens"), &summary["results_number_errors"]), (64.0, &0.into()));
        for ratio in
            [median("tpot_ms") / median("server_token_ms"), 1e3 * median("ttft_s") / median("server_prompt_ms")]
        {
            assert!((0.8..1.3).contains(&ratio), "{release}: {summary}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_server_that_fails_some_requests_is_worse_however_quick_the_others_are() {
    let project = servers(&["TTFT_MS 60", "TTFT_MS 1 ; ALSO static int posts; if (++posts > 2) return"]);
    project.run(&format!("compare @0 @1 {FEW}")).expect(0).says("is worse than").says("1 of 2 requests failed");
}

#[test]
fn a_server_that_ranks_or_embeds_is_timed_on_that_route() {
    let project = servers(&["TTFT_MS 30"]);
    project.write(&[
        ("rank", r#"curl localhost:8080/reranking -d '{"query": "tide", "documents": ["the moon"]}'"#),
        ("embed", r#"{"input": ["a", "b"]}"#),
        ("other-dialect", r#"{"query": "tide", "texts": ["the moon"]}"#),
    ]);
    let sweep = format!("sweep {FEW} --runs 1");
    for more in ["--request rank", "--request embed", "-- --reranking", "-- --embeddings"] {
        let _ = fs::remove_dir_all(project.out());
        project.run(&format!("{sweep} {more}")).expect(0);
        let row = &project.rows()[0];
        assert!(row["e2e_ms"].parse::<f64>().unwrap() >= 30.0 && row["note"].is_empty(), "{more}: {row:?}");
        assert!(!row.contains_key("ttft_ms") && !row.contains_key("tokens_per_s"), "{more}: {row:?}");
    }
    project.run(&format!("{sweep} --request other-dialect")).says("the reply holds no score");
    project.run(&format!("{sweep} --request rank --turns 2")).expect(2).says("leave out --turns");
}

#[test]
#[ignore = "slow"]
fn a_fall_in_a_drafts_acceptance_is_a_regression() {
    let accepts = |count: u32| format!(r#"TIMINGS "{{\"draft_n\":8,\"draft_n_accepted\":{count}}}""#);
    let project = servers(&[&accepts(6), &accepts(6), &accepts(3), &accepts(3)]);
    assert_eq!(culprit(&project, &format!("{FEW} --metric draft_acceptance")), 2);
    assert_eq!(project.column("draft_acceptance")[0], "0.75");
}

#[test]
fn the_acceptance_that_a_program_prints_is_read() {
    let project = Project::shell(&[1.0]);
    project.run("sweep --runs 1 --run-cmd 'echo n_accept  = 5; echo \"accept    = 62.500%\"'").expect(0);
    assert_eq!(project.column("draft_acceptance"), ["0.625"]);
}

#[test]
fn a_server_loads_until_it_is_ready() {
    let project = servers(&[""]);
    let command = "--build-cmd make --run-cmd 'sleep 0.5; ./server $LLAMATRACK_PORT'";
    project.run(&format!("sweep {FEW} --runs 1 {command}")).expect(0);
    assert!(project.column("load time")[0].parse::<f64>().unwrap() >= 500.0);
}

#[test]
#[ignore = "slow"]
fn a_server_in_which_a_few_requests_stall_is_worse() {
    let project = servers(&["", "ALSO static int posts; if (++posts == 3) usleep(700000)"]);
    let line = "compare @0 @1 --workload server --synth tiny --requests 4 --max-tokens 2 --min-effect 50";
    project.run(line).expect(0).says("is worse than").says("throughput is ");
}
