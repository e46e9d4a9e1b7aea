//! Holds the binary to what release 30300ba offered: flags, config keys, exit codes, columns and JSON keys.
//!
//! The files in `fixtures/surface` were taken from that release. With `LLAMATRACK_TEST_SURFACE_OF` set to
//! the path of a release's binary, these tests write them anew from it. Additions need no new snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use regex::Regex;
use serde_json::{Value, json};

use crate::bisect::SHELL;
use crate::project::*;

#[rustfmt::skip]
const COMMANDS: [&str; 16] = [
    "demo", "sweep", "bisect", "compare", "check", "report", "import", "load", "merge", "cache", "init", "completions",
    "man", "model synth", "model convert", "model inspect",
];

fn release_to_record() -> Option<PathBuf> {
    std::env::var_os("LLAMATRACK_TEST_SURFACE_OF").map(PathBuf::from)
}

fn run(project: &Project, line: &str) -> Outcome {
    match release_to_record() {
        Some(binary) => Outcome::from(&mut project.command_of(&binary, line)),
        None => project.run(line),
    }
}

/// The stored text of a snapshot, which is first replaced by `seen` if a release is being recorded.
fn snapshot(name: &str, seen: &str) -> String {
    let path = fixture("surface").join(name);
    if release_to_record().is_some() {
        fs::write(&path, seen).unwrap();
    }
    fs::read_to_string(path).unwrap()
}

/// What a binary offers, as facts about subjects. A snapshot has a line `subject: fact | fact` for each subject.
#[derive(Default)]
struct Surface(BTreeMap<String, BTreeSet<String>>);

impl Surface {
    fn add(&mut self, subject: &str, fact: impl Into<String>) {
        self.0.entry(subject.to_owned()).or_default().insert(fact.into());
    }

    /// Adds each key with the type of its value. A null promises the key alone.
    fn add_json(&mut self, subject: &str, value: &Value) {
        match value {
            Value::Object(entries) => {
                for (key, value) in entries {
                    self.add(subject, format!("{key} {}", type_of(value)).trim_end());
                    // Other metrics are really measured, so whether they have an interval is up to chance.
                    if !subject.ends_with(".metrics") || key == "token_ms" {
                        self.add_json(&format!("{subject}.{key}"), value);
                    }
                }
            }
            Value::Array(items) => {
                for item in items {
                    if !item.is_object() && !item.is_null() {
                        self.add(&format!("{subject}[]"), type_of(item));
                    }
                    self.add_json(&format!("{subject}[]"), item);
                }
            }
            _ => {}
        }
    }

    /// Runs `line`, and adds its exit code, its verdict and the shape of its JSON.
    fn add_call(&mut self, subject: &str, project: &Project, line: &str) {
        let outcome = run(project, &format!("{line} --json"));
        let json: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr));
        self.add(subject, format!("exit={}", outcome.code));
        if let Some(verdict) = json["verdict"].as_str() {
            self.add(subject, format!("verdict={verdict}"));
        }
        self.add_json(subject, &json);
    }

    fn missing_from(&self, snapshot: &str) -> Vec<String> {
        let mut missing = Vec::new();
        for line in snapshot.lines() {
            let (subject, facts) = line.split_once(": ").unwrap();
            for fact in facts.split(" | ") {
                let mut offers = self.0.get(subject).into_iter().flatten();
                if !offers.any(|offer| offer == fact || offer.starts_with(&format!("{fact} "))) {
                    missing.push(format!("{subject}: {fact}"));
                }
            }
        }
        missing
    }

    #[track_caller]
    fn assert_covers(&self, name: &str) {
        let mut text = String::new();
        for (subject, facts) in &self.0 {
            text += &format!("{subject}: {}\n", Vec::from_iter(facts.iter().cloned()).join(" | "));
        }
        let promised = snapshot(name, &text);
        assert!(!promised.is_empty());
        let missing = self.missing_from(&promised);
        assert!(missing.is_empty(), "no longer offered:\n{}", missing.join("\n"));
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "text",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    }
}

#[test]
fn an_added_key_passes_but_a_lost_key_or_another_type_does_not() {
    let mut surface = Surface::default();
    surface.add_json("call", &json!({ "rows": [{ "runs": "3", "added": 1, "date": "today" }] }));
    let promised = "call: rows list\ncall.rows[]: date | note text | runs number\n";
    assert_eq!(surface.missing_from(promised), ["call.rows[]: note text", "call.rows[]: runs number"]);
}

/// The flags that each command's help lists.
fn flags(project: &Project) -> Surface {
    let start = Regex::new(r"(?m)^  (?:(-\w), |    )(--[\w-]+)( <| \[<)?").unwrap();
    // A default that is described in words may be reworded, so only single values and leading numbers count.
    let detail =
        Regex::new(r"\[(default|env|alias|possible values): ([^\] ]+\]|\d+,|[\w-]+(?:, [\w-]+)+\]|\w+=)").unwrap();
    let described_value = Regex::new(r"(?m)^ +- ([\w-]+)(?::|$)").unwrap();
    let mut surface = Surface::default();
    for command in COMMANDS {
        let help = run(project, &format!("{command} --help")).expect(0).stdout;
        let found: Vec<_> = start.captures_iter(&help).collect();
        for (index, flag) in found.iter().enumerate() {
            let subject = format!("{command} {}", &flag[2]);
            let kind = match flag.get(3).map(|value| value.as_str()) {
                None => "switch",
                Some(" <") => "value",
                Some(_) => "optional-value",
            };
            surface.add(&subject, kind);
            if let Some(short) = flag.get(1) {
                surface.add(&subject, format!("short={}", short.as_str()));
            }
            let end = found.get(index + 1).map_or(help.len(), |next| next.get_match().start());
            for value in described_value.captures_iter(&help[flag.get_match().end()..end]) {
                surface.add(&subject, format!("may-be={}", &value[1]));
            }
            let text = Vec::from_iter(help[flag.get_match().end()..end].split_whitespace()).join(" ");
            for detail in detail.captures_iter(&text) {
                for value in detail[2].trim_end_matches([']', ',', '=']).split(", ") {
                    surface.add(&subject, format!("{}={value}", detail[1].replace("possible values", "may-be")));
                }
            }
        }
    }
    surface
}

#[test]
fn every_flag_keeps_its_short_form_default_and_values() {
    flags(&Project::empty()).assert_covers("flags.txt");
}

#[test]
fn every_config_key_is_still_known() {
    let project = Project::shell(&[1.0]);
    let flags = flags(&project);
    let mut candidates = BTreeSet::from_iter(flags.0.keys().filter_map(|flag| Some(flag.split_once(" --")?.1)));
    candidates.extend(["kind", "args", "matrix", "metrics", "file", "aggregate", "skip", "unit"]);
    let mut surface = Surface::default();
    for (place, heading) in [("top", ""), ("workload", "[workload.w]"), ("metric", "[workload.w.metrics.m]")] {
        // Keys are checked in order, and before their values, so the complaint names the first unknown one.
        for key in &candidates {
            project.write(&[("keys.toml", &format!("{heading}\n{key} = 'x'\nnonsense = 'x'\n"))]);
            let complaint = run(&project, "sweep --dry-run --config keys.toml").expect(2).stderr;
            if complaint.contains("`nonsense`") {
                surface.add(place, *key);
            }
        }
    }
    surface.assert_covers("config.txt");
}

#[test]
fn errors_and_unlisted_spellings_keep_their_exit_codes() {
    let project = Project::llama(&[""]);
    run(&project, "sweep --run-cmd true --runs 1").expect(0);
    let mut surface = Surface::default();
    for line in [
        "--version",
        "nonsense",
        "sweep --nonsense",
        "sweep --run-cmd true --from nonsense",
        "sweep --run-cmd false --runs 1",
        "sweep --dry-run --workload llama-cli",
        "sweep --dry-run --workload llama-completion",
        "sweep --dry-run --workload llama-server",
        "bisect --run-cmd true --good nonsense",
        "compare HEAD nonsense --run-cmd true",
        "check --nonsense",
        "check --run-cmd true --baseline nonsense",
        "report --out nonsense",
        "report --format md",
        "report --format csv",
        "merge nonsense",
        "import nonsense",
        "model inspect Makefile",
        "load --scenario SingleStream --total-sample-count 1 -h",
    ] {
        surface.add(line, format!("exit={}", run(&project, line).code));
    }
    surface.assert_covers("exit-codes.txt");
}

#[test]
fn sweeps_and_their_reports_keep_their_json_and_columns() {
    let project = Project::shell(&[10.0, 10.0, 10.0, 20.0, 20.0, 20.0]);
    let mut surface = Surface::default();
    surface.add_call("sweep", &project, &format!("sweep {SHELL}"));
    let csv = fs::read_to_string(project.out().join("results.csv")).unwrap();
    // Further metrics follow the fixed columns in no promised order.
    let (fixed, further) = csv.lines().next().unwrap().split_once(",note,").unwrap();
    surface.add("results.csv starts with", format!("{fixed},note"));
    further.split(',').for_each(|column| surface.add("results.csv has", column));
    surface.add_call("report", &project, "report --format html");
    surface.add_call("dry-run", &project, &format!("sweep {SHELL} --dry-run"));
    surface.add_call("slurm-dry-run", &project, &format!("sweep {SHELL} --dry-run --slurm 2"));
    surface.add_call("shard", &project, &format!("sweep {SHELL} --shard 0/2 --runs 1 --out ../shard"));
    surface.add_call("merge", &project, "merge ../shard --out ../merged");
    surface.add_call("cache", &project, "cache");
    surface.assert_covers("sweep.txt");
}

#[test]
fn searches_keep_their_verdicts_exit_codes_and_json() {
    let mut project = Project::llama(&["", "", "TOKEN_MS 15.0", "TOKEN_MS 15.0"]);
    let mut surface = Surface::default();
    let mut call = |subject: &str, project: &Project, line: &str| {
        surface.add_call(subject, project, &format!("{line} --synth tiny --seed 1"));
    };
    call("refine", &project, "sweep --refine --steps 2 --runs 2 --min-effect 30 --out ../refined");
    call("bisect-found", &project, "bisect --good @0");
    call("bisect-no-change", &project, "bisect --good @0 --bad @1");
    call("compare-changed", &project, "compare @0 @2");
    call("compare-no-change", &project, "compare @0 @1");
    call("check-regressed", &project, "check --baseline @0");
    call("check-good", &project, "check --baseline @2");
    project.turn(BROKEN);
    call("bisect-inconclusive", &project, "bisect --good @3");
    call("compare-inconclusive", &project, "compare @3 @4");
    call("check-cannot-tell", &project, "check --baseline @3");
    surface.assert_covers("searches.txt");
}

/// Starts a server on loopback that answers each request with three tokens, and gives its address.
fn serve_three_tokens() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut request = BufReader::new(&client);
            let head = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
            request.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let tokens = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\n".repeat(3);
            write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{tokens}data: [DONE]\n\n").unwrap();
        }
    });
    address
}

#[test]
fn imports_models_and_loads_keep_their_json() {
    let project = Project::empty();
    let mut surface = Surface::default();
    for name in ["01-main-2023.txt", "10-bench.json", "11-result.csv"] {
        fs::copy(fixture("inputs").join(name), project.repo().join(name)).unwrap();
    }
    surface.add_call("import", &project, "import 01-main-2023.txt 10-bench.json 11-result.csv --out ../imported");
    surface.add_call("synth", &project, "model synth --synth tiny --output tiny.gguf");
    surface.add_call("inspect", &project, "model inspect tiny.gguf");
    let load = format!("load --url {} --model tiny --requests 3", serve_three_tokens());
    surface.add_call("load", &project, &load);
    surface.add_call("load-offline", &project, &format!("{load} --scenario offline"));
    surface.assert_covers("others.txt");
}

#[test]
fn a_results_folder_of_format_1_gives_the_same_rows_changes_and_exports() {
    let project = Project::empty();
    run(&project, &format!("merge '{}'", fixture("results-v1").display())).expect(0);

    let csv = fs::read_to_string(project.out().join("results.csv")).unwrap();
    let promised = snapshot("results-v1.csv", &csv);
    let promised: Vec<Row> = csv::Reader::from_reader(promised.as_bytes()).deserialize().map(Result::unwrap).collect();
    let mut rows = project.rows();
    rows.iter_mut().for_each(|row| row.retain(|column, _| promised[0].contains_key(column)));
    assert_eq!(rows, promised);

    // How sure a step is may be judged anew, but not where it is or how large.
    let mut changes = String::new();
    for change in run(&project, "report --json").expect(0).json()["change_points"].as_array().unwrap() {
        let names = ["workload", "metric", "previous", "commit", "bisected"].map(|key| change[key].to_string());
        let figures = ["before", "after", "change"].map(|key| format!("{:.4}", change[key].as_f64().unwrap()));
        changes += &format!("{} {}\n", names.join(" "), figures.join(" "));
    }
    assert_eq!(changes, snapshot("results-v1-changes.txt", &changes));

    let bencher = run(&project, "report --format bencher").expect(0).json().to_string() + "\n";
    assert_eq!(bencher, snapshot("results-v1-bencher.json", &bencher));
    let pivot = run(&project, "report --format pivot").expect(0).stdout;
    assert_eq!(pivot, snapshot("results-v1-pivot.csv", &pivot));
}
