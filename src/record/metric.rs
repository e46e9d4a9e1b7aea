//! The names of the built-in metrics, and how each is judged.

pub const LOAD_MS: &str = "load_ms";
pub const SAMPLE_MS: &str = "sample_ms";
pub const PROMPT_MS: &str = "prompt_ms";
pub const EVAL_MS: &str = "eval_ms";
pub const TOTAL_MS: &str = "total_ms";
pub const TOKEN_MS: &str = "token_ms";
pub const PROMPT_TOKEN_MS: &str = "prompt_token_ms";
pub const PEAK_RSS_KB: &str = "peak_rss_kb";
pub const CPU_S: &str = "cpu_s";
pub const WALL_S: &str = "wall_s";
pub const TOKENS_PER_S: &str = "tokens_per_s";
pub const PROMPT_TOKENS_PER_S: &str = "prompt_tokens_per_s";
/// Not a figure: asks `bisect` for the first commit that fails.
pub const FAILURE: &str = "failure";

/// Taken from the process, so every workload has them.
pub const OF_ANY_PROCESS: [&str; 3] = [PEAK_RSS_KB, CPU_S, WALL_S];

/// Read from llama.cpp's timing lines.
pub const OF_TIMING_LINES: [&str; 7] = [TOKEN_MS, PROMPT_TOKEN_MS, LOAD_MS, SAMPLE_MS, PROMPT_MS, EVAL_MS, TOTAL_MS];

/// The 2023 script's columns after `commit` and `format`, which spreadsheets still expect.
pub const SCRIPT_COLUMNS: [(&str, &str); 7] = [
    ("load time", LOAD_MS),
    ("sample time", SAMPLE_MS),
    ("prompt eval time", PROMPT_MS),
    ("eval time", EVAL_MS),
    ("total time", TOTAL_MS),
    ("eval token time", TOKEN_MS),
    ("max memory rss (KB)", PEAK_RSS_KB),
];

/// The columns of `results.csv` that are no metric. The first two come before the script's, the rest after.
pub const TEXT_COLUMNS: [&str; 9] =
    ["commit", "format", "status", "workload", "runs", "date", "subject", "setup", "note"];

/// A metric and the direction in which it gets better.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: String,
    pub higher_is_better: bool,
}

impl Metric {
    /// Token rates are better when higher; everything else is taken as a cost.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), higher_is_better: name.ends_with(TOKENS_PER_S) }
    }

    /// +1 where a rise is a regression, -1 where a fall is.
    pub fn sign(&self) -> f64 {
        if self.higher_is_better { -1.0 } else { 1.0 }
    }
}

/// `ln(newer / older)`. A figure of 0 has no logarithm, so it counts as a
/// hundredth of the other side.
pub fn log_ratio(older: f64, newer: f64) -> f64 {
    let floor = if older > 0.0 && newer > 0.0 { 0.0 } else { (older.max(newer) / 100.0).max(f64::MIN_POSITIVE) };
    newer.max(floor).ln() - older.max(floor).ln()
}
