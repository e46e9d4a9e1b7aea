//! The commands in the README and the manual, run by a shell as they are written, among stand-ins.
//!
//! The lines below a `$ ` must be printed. `...` stands for any lines, and a figure for any figure.
#![cfg(target_os = "linux")]

mod home;
mod markdown;

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use self::home::{FIRST_SLOW, Home, program, write_program};
use self::markdown::{blocks, examples, pages, read};
use crate::project::*;

/// Makes a test of each function, which is given its page's text, and lists the pages.
macro_rules! transcripts {
    ($($page:literal => $test:ident,)*) => {
        const RUN_PAGES: &[&str] = &[$($page),*];

        mod page {
            $(
                #[test]
                #[ignore = "slow"]
                fn $test() {
                    super::$test(&super::read($page));
                }
            )*
        }
    };
}

transcripts! {
    "README.md" => the_readme_leads_from_an_empty_folder_to_a_report,
    "docs/tutorial.md" => the_tutorial_leads_to_a_bug_report,
    "docs/install.md" => installing_leaves_man_pages_and_completions,
    "docs/bisect.md" => a_bisect_in_a_clone_names_the_commit,
    "docs/releases.md" => releases_and_versions_of_ollama_give_a_range,
    "docs/explain.md" => an_explanation_is_written,
    "docs/pull-requests.md" => a_pull_request_is_compared_and_gated,
    "docs/tracking.md" => sweeps_nights_and_shards_make_their_series,
    "docs/models.md" => models_are_converted_and_twinned,
    "docs/servers.md" => servers_are_bisected_and_loaded,
    "docs/suites.md" => the_users_own_project_config_and_monitor_give_figures,
    "docs/remote.md" => a_target_measures_what_is_built_here,
    "docs/importing.md" => imported_figures_make_a_report,
}

fn the_readme_leads_from_an_empty_folder_to_a_report(page: &str) {
    let home = Home::without_clone();
    let (llama, own_project) = page.split_once("## Measure another project").unwrap();
    assert!(examples(llama).iter().any(|example| !example.shown.is_empty()));
    home.follow(llama);
    assert!(["bisect.md", "report.html"].iter().all(|file| home.project.out().join(file).is_file()));

    let home = Home::in_usual_clone();
    home.project.git(&["tag", "v1.0", "b4300"]);
    home.follow(own_project);
}

fn the_tutorial_leads_to_a_bug_report(page: &str) {
    let home = Home::without_clone();
    home.follow(page);
    assert!(fs::read_to_string(home.project.out().join("bisect.md")).unwrap().contains("llama-bench -m my.gguf"));
}

fn installing_leaves_man_pages_and_completions(page: &str) {
    let home = Home::without_clone();
    home.follow(page);
    let written = files(&home.project.path("home"));
    assert!(["llamatrack.1", "llamatrack"].iter().all(|name| written.keys().any(|path| path.ends_with(name))));
}

fn a_bisect_in_a_clone_names_the_commit(page: &str) {
    Home::in_usual_clone().follow(page);
}

fn releases_and_versions_of_ollama_give_a_range(page: &str) {
    let mut home = Home::without_clone();
    home.project.git(&["init"]);
    for (version, build) in [("v0.5.7", "b4300"), ("v0.6.0", "b4365")] {
        home.project.commit(version, &[("go.mod", "module github.com/ollama/ollama\n"), ("LLAMA_CPP_VERSION", build)]);
        home.project.git(&["tag", version]);
    }
    home.follow(page);
}

fn an_explanation_is_written(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(&page.replace("df270ef74", &format!("b{FIRST_SLOW}")));
    assert!(home.project.out().join("explain.md").is_file());
}

fn a_pull_request_is_compared_and_gated(page: &str) {
    let home = Home::in_usual_clone();
    let project = &home.project;
    home.shell("git branch my-branch && git reset --hard b4345 && git clone --bare . ../origin").expect(0);
    home.shell("git -C ../origin update-ref refs/pull/12345/head my-branch").expect(0);
    project.git(&["remote", "add", "origin", project.path("origin").to_str().unwrap()]);
    project.git(&["fetch", "origin"]);
    for build in [4300, 4365] {
        write_program(&project.repo().join(format!("llama-b{build}/llama-cli")), &program(build));
    }
    home.follow(page);
    assert_eq!(project.git(&["describe", "--tags", "refs/bisect/bad"]), format!("b{FIRST_SLOW}"));
}

/// `slurm.rs` has the cluster that a real run needs.
fn sweeps_nights_and_shards_make_their_series(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(&page.replace("--slurm", "--dry-run --slurm"));
    home.shell("llamatrack report --out all --format markdown").expect(0).says("a100").says("m2");
    home.shell("llamatrack report --out whole --json").expect(0).says(&home.project.commits[2]);
}

fn models_are_converted_and_twinned(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(page);
    home.shell("llamatrack model inspect twin.gguf && llamatrack model inspect my.bin").expect(0).says("ggjt");
}

/// These delays are real, so there is no third commit for noise to accuse.
fn servers_are_bisected_and_loaded(page: &str) {
    let home = Home::in_clone(&[4300, FIRST_SLOW]);
    home.shell("cc -I. -pthread server.c -o ../serve").expect(0);
    let mut server = Command::new(home.project.path("serve")).arg("0").stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let page = page.replace("localhost:8080", &format!("127.0.0.1:{port}"));
    let followed = std::thread::scope(|scope| scope.spawn(|| home.follow(&page)).join());
    server.kill().and_then(|()| server.wait()).unwrap();
    followed.unwrap();
    assert_eq!(files(&home.project.repo().join("results")).len(), 2);
}

fn the_users_own_project_config_and_monitor_give_figures(page: &str) {
    let home = Home::in_usual_clone();
    home.project.git(&["tag", "v1.0", "b4300"]);
    home.follow(page);

    let text_in = |wanted| String::from_iter(blocks(page).filter(|block| block.0 == wanted).map(|block| block.1));
    let config = text_in("toml").replace("run-cmd =", "build-cmd = 'make train'\nrun-cmd =");
    home.project.write(&[("llamatrack.toml", &config), ("samples", &text_in("json"))]);
    let sweep = r#"llamatrack sweep --worktree --json --monitor-cmd "cat '$PWD/samples'; sleep 60""#;
    let rows = home.shell(sweep).expect(0).json()["rows"].as_array().unwrap().clone();
    assert!(rows.len() == 6 && rows.iter().all(|row| row["metrics"]["device_mem_mb"] == 9000.0), "{rows:?}");
    let is_whole = |row: &&serde_json::Value| row["metrics"]["samples"] == 50.0 && row["metrics"]["iter_ms"] == 20.0;
    assert_eq!(rows.iter().filter(is_whole).count(), 4, "{rows:?}");
}

fn a_target_measures_what_is_built_here(page: &str) {
    let home = Home::in_usual_clone();
    home.follow(page);
    assert!(!files(&home.project.path("home/.cache/llamatrack-target")).is_empty());
}

fn imported_figures_make_a_report(page: &str) {
    let home = Home::without_clone();
    for (sample, name) in [("04-github-comment.md", "issue-comment.md"), ("11-result.csv", "result.csv")] {
        fs::copy(fixture("inputs").join(sample), home.project.repo().join(name)).unwrap();
    }
    home.follow(page);
    assert!(home.project.repo().join("old/report.html").is_file());
}

#[test]
fn every_page_with_an_example_is_run() {
    let with_examples = BTreeSet::from_iter(pages().into_iter().filter(|page| !examples(&read(page)).is_empty()));
    assert_eq!(with_examples, RUN_PAGES.iter().map(PathBuf::from).collect(), "give each a line in `transcripts!`");
}
