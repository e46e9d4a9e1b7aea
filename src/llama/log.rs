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

/// The generator prints this before its first token.
pub const GENERATING: &str = "generate: n_ctx";
/// A log that has this line has the library's timing lines too, if the program asks for them.
pub const LOADING: &str = "llama_model_loader:";

/// Whether the last line with `start` is followed by no timing lines, or only by the first of them.
pub fn stops_before_total(log: &str, start: &str) -> bool {
    log.rsplit_once(start).is_some_and(|(_, rest)| !rest.contains("total time"))
}

/// The `config.ini` that a run says it has read.
pub fn config_file(log: &str) -> Option<&str> {
    log.split_once("using config file: ")?.1.lines().next()
}

/// With this variable set, the Vulkan back end prints the device's time for each kind of operation in each graph.
pub const VULKAN_TIMINGS_VARIABLE: &str = "GGML_VK_PERF_LOGGER";

/// The operation and its milliseconds, for a line such as `ADD: 64 x 2.5 us = 160 us`. Older builds print no total.
pub fn vulkan_timing(line: &str) -> Option<(String, f64)> {
    static TIMING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([A-Z].*?): ([0-9]+) x ([0-9.e+]+) us\b").expect("a valid pattern"));
    let found = TIMING.captures(line)?;
    let ms = found[2].parse::<f64>().ok()? * found[3].parse::<f64>().ok()? / 1000.0;
    ms.is_finite().then(|| (found[1].to_owned(), ms))
}

/// Whether it is a function in which ggml's threads spin while they wait for each other.
pub fn is_waiting(function: &str) -> bool {
    const STARTS: [&str; 6] = ["ggml_barrier", "ggml_graph_compute_thread", "gomp_", "[libgomp", "__kmp", "[libomp"];
    STARTS.iter().any(|start| function.starts_with(start))
}
