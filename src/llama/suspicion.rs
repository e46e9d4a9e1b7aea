//! Which words, in a function's name or a commit's subject, make a commit a likelier culprit.

use std::sync::LazyLock;

use regex::Regex;

use super::backend::Backend;
use crate::record::metric::{LOAD_MS, PEAK_RSS_KB, SAMPLE_MS};

/// What the names of the functions that decide each kind of metric hold.
const OF_MEMORY: &[&str] = &["alloc", "buf", "mem", "cache", "pool", "load", "init", "size"];
const OF_LOADING: &[&str] = &["load", "mmap", "read", "init", "file", "vocab"];
const OF_SAMPLING: &[&str] = &["sampl", "grammar", "logit", "penal"];
const OF_COMPUTING: &[&str] =
    &["mul_mat", "dot", "quant", "compute", "graph", "eval", "decode", "build", "attn", "thread"];

/// A subject that matches a pattern has its chance multiplied by the factor.
static SUBJECTS: LazyLock<[(Regex, f64); 3]> = LazyLock::new(|| {
    let rules = [
        (r"\b(perf|speed|fast|optimi[sz]|improve|latency|reduce)", 3.0),
        (r"\b(refactor|rework|rewrite)", 3.0),
        (r"\b(fix|log\b|logs\b|logging|tests?\b)", 0.5),
    ];
    rules.map(|(pattern, factor)| (Regex::new(&format!("(?i){pattern}")).expect("a valid pattern"), factor))
});
const NAMES_BACKEND: f64 = 2.0;

/// Whether a function of this name is likely to bear on `metric`.
pub fn bears_on(function: &str, metric: &str) -> bool {
    let parts = match metric {
        LOAD_MS => OF_LOADING,
        SAMPLE_MS => OF_SAMPLING,
        _ if metric == PEAK_RSS_KB || metric.ends_with("_mem_mb") => OF_MEMORY,
        _ => OF_COMPUTING,
    };
    parts.iter().any(|part| function.contains(part))
}

/// How many times likelier its subject makes a commit.
pub fn of_subject(subject: &str, backend: Option<Backend>) -> f64 {
    let names_backend = backend.is_some_and(|backend| subject.to_lowercase().contains(&backend.to_string()));
    let of_words: f64 =
        SUBJECTS.iter().filter(|(pattern, _)| pattern.is_match(subject)).map(|(_, factor)| factor).product();
    if names_backend { NAMES_BACKEND * of_words } else { of_words }
}
