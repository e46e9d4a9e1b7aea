//! The variables that narrow the full benchmark.

/// How many trials each row gets.
pub fn trials(default: u64) -> u64 {
    std::env::var("TRIALS").map_or(default, |trials| trials.parse().unwrap())
}

/// Whether the row of this name is to be run.
pub fn is_wanted(name: &str) -> bool {
    name.contains(&std::env::var("SCENARIO").unwrap_or_default())
}
