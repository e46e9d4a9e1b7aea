//! What a log or a command shows of the model, the hardware and the options of a run.

use std::sync::LazyLock;

use regex::Regex;

use super::found::Settings;
use super::lines::COMMAND;
use crate::record::{clipped, one_line};

pub const PROMPT: &str = "prompt";
const LONGEST_VALUE: usize = 300;

/// A fact's name, and the lines that show it.
const LOGGED: &[(&str, &str)] = &[
    ("file", r#"(?:loading model(?: from)? '|tensors from |^model +: )(?:[^']*[/\\])?([^/\\']+\.(?:gguf|bin))"#),
    ("threads", r"system.info.*?n_threads ?= ?([0-9]+)"),
    ("offloaded", r"offloaded ([0-9]+/[0-9]+) layers"),
    ("device", r"(?:Device 0: |ggml_vulkan: 0 = |Vulkan0: )([^,|(]+)"),
    ("options", r"main: (n_kv_max = .*)"),
    ("chunks", r"perplexity over ([0-9]+) chunks"),
];

/// Adds what `line` shows to `facts`. A table of `llama-bench` has its options in its own columns.
pub fn add(facts: &mut Settings, line: &str, is_bench_table: bool) {
    static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
        LOGGED.iter().map(|(name, pattern)| (*name, Regex::new(pattern).expect("a valid pattern"))).collect()
    });
    if let Some(command) = COMMAND.captures(line) {
        let arguments = command.name("arguments").map_or("", |arguments| arguments.as_str());
        if arguments != "--version" {
            facts.insert("variables".into(), clipped(&command["variables"], LONGEST_VALUE));
        }
        if arguments != "--version" && !is_bench_table {
            facts.insert("program".into(), program_name(&command["program"]).to_owned());
            facts.insert("arguments".into(), one_line(&arguments.split_whitespace().collect::<Vec<_>>().join(" ")));
        }
        return;
    }
    for (name, pattern) in PATTERNS.iter() {
        if (!is_bench_table || *name == "device")
            && let Some(found) = pattern.captures(line)
        {
            facts.insert((*name).to_owned(), clipped(&found[1], LONGEST_VALUE));
        }
    }
}

/// The name that a program has today, without its folder.
fn program_name(path: &str) -> &str {
    match path.rsplit(['/', '\\']).next().unwrap_or(path).trim_end_matches(".exe").trim_start_matches("llama-") {
        "main" | "completion" => "cli",
        name => name,
    }
}

/// A token costs more after a long prompt, so only requests within a factor of two count as one test.
pub fn prompt_length(tokens: u64) -> String {
    let most = tokens.checked_next_power_of_two().unwrap_or(u64::MAX).max(32);
    let least = if most == 32 { 0 } else { most / 2 + 1 };
    format!("{least}-{most} tokens")
}
