//! What single lines of llama.cpp's log say.

use regex::regex;

/// A program that fails may tidy up, or add a hint, in so many lines.
const LINES_BETWEEN_COMPLAINTS: usize = 2;

/// Whether the line holds a time, a seed, a build number or a request's id, and so says nothing of a commit.
pub fn differs_between_runs(line: &str) -> bool {
    let passing = regex!(
        r#"time *=|tokens per second|\bbuild( =|:)|\bversion:|seed|_(ns|ts|time)":|us/run|MiB free|memory_breakdown|[ab]c[a-z]{30}"#
    );
    passing.is_match(line)
}

/// The line of a failed run's log that says why it failed, if one stands out.
pub fn cause(log: &str) -> Option<&str> {
    let abort =
        regex!(r"GGML_ASSERT|^\s*what\(\):|\.(?:c|cpp|cu|cuh|m|h):[0-9]+: fatal error|^error while handling argument");
    let complaint = regex!(r"(?i-u)\b(?:error|failed|invalid|unable|unknown|cannot|out of memory)\b");
    if let Some(line) = log.lines().rfind(|line| abort.is_match(line)) {
        return Some(line);
    }
    // Each caller passes a failure on in vaguer words, so the first of the last complaints is the cause.
    let mut last_lines = log.lines().rev().filter(|line| !line.trim().is_empty());
    let mut cause = None;
    while let Some(line) = last_lines.by_ref().take(LINES_BETWEEN_COMPLAINTS + 1).find(|line| complaint.is_match(line))
    {
        cause = Some(line);
    }
    cause
}

/// The compiler that a program says it was built with. The wording has changed, so only its make and version are kept.
pub fn compiler(log: &str) -> Option<String> {
    let built = regex!(r"(?-u:\b)(?:built|build: [0-9]+ \([^)\n]*\)) with (.+) for ");
    let words = built.captures(log)?[1].to_lowercase();
    let version =
        regex!(r"\([^)]*\)|([0-9]+\.[0-9]+\.[0-9]+)").captures_iter(&words).find_map(|found| found.get(1))?.as_str();
    let make = ["intel", "clang", "msvc"].into_iter().find(|make| words.contains(make)).unwrap_or("gcc");
    Some(format!("{make} {version}"))
}

/// The generator prints this before its first token.
pub const GENERATING: &str = "generate: n_ctx";
/// A log that has this line has the library's timing lines too, if the program asks for them.
pub const LOADING: &str = "llama_model_loader:";

/// Whether the last line with `start` is followed by no timing lines, or only by the first of them.
pub fn stops_before_total(log: &str, start: &str) -> bool {
    log.rsplit_once(start).is_some_and(|(_, rest)| !has_total(rest))
}

/// Whether it has the last of the timing lines.
pub fn has_total(log: &str) -> bool {
    log.contains("total time")
}

/// The `config.ini` that a run says it has read.
pub fn config_file(log: &str) -> Option<&str> {
    log.split_once("using config file: ")?.1.lines().next()
}

/// With this variable set, the Vulkan back end prints the device's time for each kind of operation in each graph.
pub const VULKAN_TIMINGS_VARIABLE: &str = "GGML_VK_PERF_LOGGER";

/// The operation and its milliseconds, for a line such as `ADD: 64 x 2.5 us = 160 us`. Older builds print no total.
pub fn vulkan_timing(line: &str) -> Option<(String, f64)> {
    let found = regex!(r"^([A-Z].*?): ([0-9]+) x ([0-9.e+]+) us\b").captures(line)?;
    let ms = found[2].parse::<f64>().ok()? * found[3].parse::<f64>().ok()? / 1000.0;
    ms.is_finite().then(|| (found[1].to_owned(), ms))
}

/// Whether it is a function in which ggml's threads spin while they wait for each other.
pub fn is_waiting(function: &str) -> bool {
    const STARTS: [&str; 6] = ["ggml_barrier", "ggml_graph_compute_thread", "gomp_", "[libgomp", "__kmp", "[libomp"];
    STARTS.iter().any(|start| function.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_first_of_the_last_complaints() {
        let logs = [
            (include_str!("../../fixtures/logs/gguf/b5649-fail-cut-model.txt"), "not within the file bounds"),
            (include_str!("../../fixtures/logs/before-gguf/074bea2eb-wrong-container-too-old.txt"), "too old"),
            (
                include_str!("../../fixtures/logs/before-gguf/b9fd7eee5-wrong-container-old-q4.txt"),
                "no longer supported",
            ),
            (include_str!("../../fixtures/logs/before-gguf/2d5db4837-wrong-container-old-q4.txt"), "what():"),
            (
                "failed to mlock\na\nb\nc\nerror loading model: key not found\nmain: unable to load\ncleaning up",
                "key not",
            ),
            ("error while handling argument \"-f\": no file\nusage:\n-f FNAME\nto show more, run with -h", "no file"),
            ("ggml.c:7: GGML_ASSERT(n > 0) failed\n#0 a\n#1 b\n#2 c\n#3 error ()", "GGML_ASSERT"),
        ];
        for (log, words) in logs {
            assert!(cause(log).is_some_and(|line| line.contains(words)), "{:?} in {log}", cause(log));
        }
        assert_eq!(cause("failed to mlock\nloading\nwarming up\ngenerating"), None);
    }

    #[test]
    fn a_compiler_is_the_same_in_every_wording() {
        let lines = [
            ("main: built with cc (Debian 12.2.0-14+deb12u1) 12.2.0 for x86_64-linux-gnu", "gcc 12.2.0"),
            (
                "build: 129 (cb07e12) with x86_64-conda-linux-gnu-cc (conda-forge gcc 14.3.0-4) 14.3.0 for x",
                "gcc 14.3.0",
            ),
            ("build: 169 (23b5058) with GNU 14.3.0 for Linux x86_64", "gcc 14.3.0"),
            ("built with Apple clang version 15.0.0 (clang-1500.1.0.2.5) for arm64-apple-darwin", "clang 15.0.0"),
            ("build: 7423 (abc) with AppleClang 15.0.0.15000309 for Darwin arm64", "clang 15.0.0"),
            ("main: built with MSVC 19.29.30154.0 for x64", "msvc 19.29.30154"),
        ];
        for (line, expected) in lines {
            assert_eq!(compiler(line).as_deref(), Some(expected));
        }
        assert_eq!(compiler("a house built with bricks for you"), None);
    }
}
