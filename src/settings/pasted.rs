//! Splits a pasted command into its words, whichever shell it was written for.

use std::sync::LazyLock;

use regex::Regex;

/// The words of a command that may go on over several lines.
pub fn words_of(line: &str) -> Result<Vec<String>, String> {
    static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\\^`][ \t]*\r?\n").expect("a valid pattern"));
    static IS_WINDOWS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i)\.exe\b|(^|[\s"])(\.|[a-z]:)\\"#).expect("a valid pattern"));
    let mut line = CONTINUATION.replace_all(line, " ").replace(['\r', '\u{a0}'], " ");
    if cfg!(windows) || IS_WINDOWS.is_match(&line) {
        // There a backslash is part of a path, unless it is before a quote.
        line = line.replace('\\', r"\\").replace(r#"\\""#, r#"\""#);
    }
    shlex::split(line.trim().trim_start_matches("# ")).ok_or("it has a quote that is not closed".into())
}
