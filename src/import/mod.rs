//! Reads the files that people already have: pasted logs, `llama-bench` output, older CSVs and run folders.

pub mod folder;
mod found;
mod sheet;

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

pub use found::Found;

use crate::llama::{bench_output, timings};
use crate::record::Quirk;
use crate::record::metric::TOKEN_MS;

/// The runs of a file, in its order.
pub fn parse(text: &str) -> Result<Vec<Found>> {
    // Terminal colours, and Markdown's quote marks, bold and code spans.
    static DECORATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|(?m:^)[ \t]*(?:> ?)+|\*\*|`").expect("a valid pattern"));
    let text = text.replace(['\u{a0}', '\u{202f}'], " ");
    let text = DECORATION.replace_all(&text, "");
    let builds = build_lines(&text);
    // The generator names its build before its timings, and llama-bench after its table.
    let next_build = |offset: usize| builds.partition_point(|(at, ..)| *at < offset);
    let mut runs = sheet::parse(&text)?;
    runs.extend(timings::parse(&text).into_iter().map(|block| {
        Found {
            commit: builds[..next_build(block.offset)]
                .last()
                .filter(|(_, _, follows)| !follows)
                .map(|(_, hash, _)| hash.clone()),
            workload: "main".into(),
            quirks: Vec::from_iter(block.eval_includes_prompt.then_some(Quirk::EvalIncludesPrompt)),
            offset: block.offset,
            metrics: block.metrics,
            ..Found::default()
        }
    }));
    runs.extend(bench_output::parse(&text).into_iter().map(|test| {
        let following =
            builds.get(next_build(test.offset)).filter(|(_, _, follows)| *follows).map(|(_, hash, _)| hash.clone());
        let metric = test.metric_names().map_or(format!("mixed_{TOKEN_MS}"), |[time, _]| time.to_owned());
        Found {
            offset: test.offset,
            commit: test.commit.clone().or(following),
            workload: format!("llama-bench {}", test.name()),
            metrics: [(metric, 1000.0 / test.tokens_per_s)].into(),
            test: Some((test.name(), test.tokens_per_s)),
            settings: test.settings,
            ..Found::default()
        }
    }));
    runs.sort_by_key(|run| run.offset);
    if runs.is_empty() {
        let cause = match text.trim() {
            "" => "it is empty",
            text if text.starts_with("PK\u{3}\u{4}") => "it is a workbook or an archive; save the sheet as CSV",
            text if text.contains('\0') => "it is binary, or UTF-16 with no byte order mark; save it as UTF-8",
            _ => {
                "it has no timing lines (`eval time = ... ms`), no llama-bench rows, and no rows under a header with `commit` and `eval token time`"
            }
        };
        bail!("it holds no runs: {cause}");
    }
    Ok(runs)
}

/// Each `build:` line's place and hash, and whether it is the kind that follows its results.
fn build_lines(text: &str) -> Vec<(usize, String, bool)> {
    static BUILD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\b(?:build|version) ?[:=] (?:\d+ \(([0-9a-f]{7,40})\)|([0-9a-f]{7,40}|unknown) \(\d+\))")
            .expect("a valid pattern")
    });
    let line = |found: regex::Captures<'_>| {
        let hash = found.get(1).or(found.get(2)).filter(|hash| hash.as_str() != "unknown")?;
        Some((hash.start(), hash.as_str().to_lowercase(), found.get(2).is_some()))
    };
    BUILD.captures_iter(text).filter_map(line).collect()
}
