//! Reads one file, which may hold sheets, tables and logs together.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use super::found::{ImportedFile, LeftOut};
use super::lines::Lines;
use super::{paste, sheet};

/// The runs of the file called `name`, in its order.
pub fn parse(name: String, text: &str) -> Result<ImportedFile> {
    // Terminal colours, and Markdown's quote marks, bold and code spans. Fences show where a log ends, and stay.
    static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|(?m:^)[ \t]*(?:> ?)+|\*\*|(?<fence>```+)|`").expect("a valid pattern")
    });
    let text = text.replace(['\u{a0}', '\u{202f}'], " ");
    let text = DECORATION.replace_all(&text, "$fence");
    let mut left_out = Vec::new();
    let mut runs = sheet::parse(&text, &mut left_out)?;
    let mut unread = Vec::new();
    let mut pasted = paste::parse(&text, &mut unread)?;
    // A sheet with a column of speeds also reads as a table that was written by hand.
    pasted.retain(|run| run.test.is_some() || runs.binary_search_by_key(&run.line, |row| row.line).is_err());
    // A sheet in Markdown is no benchmark's table, but it has been read.
    if !runs.is_empty() && !unread.is_empty() {
        let lines = Lines::new(&text);
        unread.retain(|unread| sheet::separator(lines.get(unread.line)).is_none());
    }
    left_out.extend(unread);
    left_out.sort_by_key(|left_out| left_out.line);
    if !pasted.is_empty() {
        runs.extend(pasted);
        runs.sort_by_key(|run| run.line);
    }
    if runs.is_empty() {
        bail!("it holds no runs: {}", why_empty(&text, &left_out));
    }
    runs.shrink_to_fit();
    Ok(ImportedFile { name, runs, left_out })
}

fn why_empty(text: &str, left_out: &[LeftOut]) -> String {
    const WHAT_IS_READ: &str = "hint: import reads llama.cpp's timing lines (`eval time = ... ms`), its benchmarks' \
        output, lines such as `b4100: 50 t/s`, and sheets with the columns `commit` and `eval token time`";
    let text = text.trim();
    if text.is_empty() {
        "it is empty".into()
    } else if text.starts_with("PK\u{3}\u{4}") {
        "it is a workbook or an archive\nhint: save the sheet as CSV".into()
    } else if text.contains('\0') {
        "it is binary, or UTF-16 with no byte order mark\nhint: save it as UTF-8".into()
    } else if let Some(LeftOut { line, what }) = left_out.first() {
        format!("line {line} has {what}\n{WHAT_IS_READ}")
    } else {
        format!("it has no timing lines and no table of speeds\n{WHAT_IS_READ}")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    const LINES: &[&str] = &[
        "build: abc1234 (900)",
        "build: 950 (def5678) with cc",
        "Before, b4000:",
        "| model | test | t/s |",
        "|---|---|---|",
        "| é | tg128 | 20.00 ± 1.00 |",
        "| x | pp1 | 1e-320 ± 0 |",
        "load time = 5.00 ms",
        "eval time = 40.00 ms / 2 runs (20.00 ms per token)",
        "Final estimate: PPL = 7.1",
        "eval rate: 0 tokens/s",
        "b4100: 50 t/s",
        "commit,eval token time",
        "abc1234,1.5 s",
        "$ ./llama-cli -n 2",
        "```",
        "",
    ];

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn lines_in_any_order_give_finite_figures_and_commits_that_stand_where_it_is_said(
            lines in prop::collection::vec(prop::sample::select(LINES), 0..14),
        ) {
            let Ok(file) = super::parse("paste".into(), &lines.join("\n")) else { return Ok(()) };
            for run in &file.runs {
                prop_assert!(run.metrics.values().all(|value| value.is_finite()));
                if let (Some(commit), Some(source)) = (&run.commit, &run.source) {
                    prop_assert!(lines[source.commit_line.unwrap() - 1].contains(commit.as_str()));
                }
            }
        }
    }
}
