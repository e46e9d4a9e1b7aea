//! What single lines of llama.cpp's log say.

use std::sync::LazyLock;

use regex::Regex;

/// Whether the line holds a time, a seed, a build number or a request's id, and so says nothing of a commit.
pub fn differs_between_runs(line: &str) -> bool {
    static PASSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"time *=|tokens per second|\bbuild( =|:)|\bversion:|seed|_(ns|ts|time)":|us/run|MiB free|memory_breakdown|[ab]c[a-z]{30}"#)
            .expect("a valid pattern")
    });
    PASSING.is_match(line)
}

pub fn is_failed_assertion(line: &str) -> bool {
    line.contains("GGML_ASSERT")
}

/// The `config.ini` that a run says it has read.
pub fn config_file(log: &str) -> Option<&str> {
    log.split_once("using config file: ")?.1.lines().next()
}
