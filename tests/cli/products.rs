use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use serde_json::json;

use crate::github::{response, serve};
use crate::project::*;

/// ollama in each of its eras: its version, and the path and content of its pin.
fn eras(llama: &Project) -> Vec<(&'static str, &'static str, String)> {
    let commits = &llama.commits;
    vec![
        ("v0.1.0", "llm/llama.cpp/gguf", commits[0].clone()),
        ("v0.3.0", "llm/llama.cpp", commits[1].clone()),
        ("v0.4.0", "llama/vendoring", format!("LLAMACPP_BASE_COMMIT={}", commits[2])),
        ("v0.6.0", "Makefile.sync", format!("WORKDIR=llama/vendor\nFETCH_HEAD={:.9}\n", commits[3])),
        ("v0.6.1", "Makefile.sync", format!("FETCH_HEAD={}\n", commits[3])),
        ("v0.30.0", "LLAMA_CPP_VERSION", "b5\n".into()),
        ("v0.30.1", "LLAMA_CPP_VERSION", "b5\r\n".into()),
    ]
}

fn clone_of_ollama(llama: &Project) -> Project {
    let ollama = Project::empty();
    ollama.write(&[("go.mod", "module github.com/ollama/ollama\n")]);
    for (version, path, content) in eras(llama) {
        ollama.git(&["read-tree", "--empty"]);
        if path.starts_with("llm/") {
            ollama.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{content},{path}")]);
        } else {
            ollama.write(&[(path, &content)]);
            ollama.git(&["add", path]);
        }
        ollama.git(&["add", "go.mod"]);
        ollama.git(&["commit", "--quiet", "--message", version]);
        ollama.git(&["tag", version]);
    }
    ollama
}

/// The address of an API that has ollama's files, and its count of requests.
fn github_of_ollama(llama: &Project) -> (String, Arc<AtomicUsize>) {
    let (eras, requests) = (eras(llama), Arc::new(AtomicUsize::new(0)));
    let counted = requests.clone();
    let api = serve(move |request| {
        counted.fetch_add(1, Ordering::Relaxed);
        let asked =
            request.path.strip_prefix("/repos/ollama/ollama/contents/").and_then(|rest| rest.split_once("?ref="));
        let answer = asked.and_then(|(asked, tag)| match eras.iter().find(|(version, ..)| *version == tag)? {
            (_, path, sha) if *path == asked && path.starts_with("llm/") => Some(json!({ "type": "submodule", "sha": sha })),
            (_, path, text) if *path == asked => {
                let content = base64::prelude::BASE64_STANDARD.encode(text);
                Some(json!({ "type": "file", "sha": "1".repeat(40), "content": format!("{}\n{}\n", &content[..2], &content[2..]) }))
            }
            (_, path, _) => path.starts_with(asked).then(|| json!([])),
        });
        answer.map_or(response("404 Not Found", "", b"{}"), |answer| {
            response("200 OK", "", answer.to_string().as_bytes())
        })
    });
    (api, requests)
}

fn ends(llama: &Project, outcome: &Outcome) -> (usize, usize) {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    let rows = outcome.json()["rows"].as_array().unwrap().clone();
    let index = |row: Option<&serde_json::Value>| llama.index_of(row.unwrap()["commit"].as_str().unwrap());
    (index(rows.first()), index(rows.last()))
}

const PLAN: &str = "bisect --synth tiny --dry-run --json";

#[test]
fn a_version_of_ollama_means_what_its_repository_on_github_pins_in_each_era() {
    let llama = Project::llama(&[""; 6]);
    let (api, requests) = github_of_ollama(&llama);
    let run = |range: &str| Outcome::from(llama.command(&format!("{PLAN} {range}")).env("GITHUB_API_URL", &api));
    assert_eq!(ends(&llama, &run("'ollama 0.1.0' 'ollama version is 0.4.0'")), (0, 2));
    assert_eq!(ends(&llama, &run("--bad 'between ollama 0.3.0 and 0.6.0'")), (1, 3));
    let outcome = run("0.6.0 ollama/ollama:0.30.0-rocm");
    assert_eq!(ends(&llama, &outcome), (3, 4));
    outcome.says(&format!("ollama 0.6.0 ships llama.cpp {:.9}", llama.commits[3])).says("llama.cpp b5").says("patches");

    let asked = requests.load(Ordering::Relaxed);
    assert_eq!(ends(&llama, &run(&format!("'ollama 0.1.0' ggerganov/llama.cpp@{}", llama.commits[5]))), (0, 5));
    assert_eq!(requests.load(Ordering::Relaxed), asked, "answers are kept");

    for same in ["'ollama 0.30.0' 0.30.1", "'ollama 0.6.0' 0.6.1"] {
        run(same).says("ship the same llama.cpp");
    }
    run("'ollama 0.0.3' 0.4.0").says("has no v0.0.3").says("release notes");
    run("'LM Studio 0.3.5' b5").says("not known which llama.cpp").says("release notes");
}

#[test]
fn a_clone_of_the_product_answers_without_the_network() {
    let llama = Project::llama(&[""; 6]);
    let ollama = clone_of_ollama(&llama);
    let run = |range: &str| Outcome::from(ollama.command(&format!("{PLAN} {range} --repo")).arg(llama.repo()));
    assert_eq!(ends(&llama, &run("'ollama 0.1.0' 0.4.0")), (0, 2));
    assert_eq!(ends(&llama, &run("v0.3.0 v0.30.0")), (1, 4));

    // With no clone of llama.cpp it means upstream's releases, and with the user's own command it means ollama itself.
    ollama.run(&format!("{PLAN} v0.3.0 v0.4.0")).says("ships llama.cpp").says("releases are downloaded");
    let own = ollama.run("bisect 'ollama 0.3.0' 0.4.0 --run-cmd true --dry-run --json").expect(0).json();
    assert_eq!(own["rows"][0]["commit"], ollama.git(&["rev-parse", "v0.3.0"]));
}
