//! Reads build numbers as people write them, where there may be no clone to ask.

use std::sync::LazyLock;

use regex::Regex;

/// Each form has the number as its one group.
const FORMS: &[&str] = &[
    r"^b?(\d{1,6})$",
    r"\b(?:build|version) ?[:=]? ?b?(\d{1,6})(?:$|[ ,)])",
    r"\b[0-9a-f]{7,} \((\d{1,6})\)",
    r"^(\d{1,6}) \([0-9a-f]{7,}\)",
    r"(?:^|[-/:\[])b(\d{1,6})(?:$|[-/\].])",
];

/// The build that `text` names: a tag, a version line, an asset's name or a release's address.
pub fn build_named(text: &str) -> Option<u64> {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        FORMS.iter().map(|form| Regex::new(&format!("(?i-u){form}")).expect("a valid pattern")).collect()
    });
    let bare = text.trim_matches(|c: char| c.is_whitespace() || "`'\"*“”‘’<>.,".contains(c));
    PATTERNS.iter().find_map(|pattern| pattern.captures(bare)?[1].parse().ok())
}

/// The two tags in `b1..b2`, or in a link that compares them.
pub fn both_ends(text: &str) -> Option<(&str, &str)> {
    static RANGE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|/)(b[0-9]{1,6})\.{2,3}(b[0-9]{1,6})\b").expect("a valid pattern"));
    let (_, [older, newer]) = RANGE.captures(text.trim())?.extract();
    Some((older, newer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_is_read_from_what_reporters_paste_and_never_from_a_date_or_a_hash() {
        let builds = [
            "b4567",
            " `B4567`.",
            "4567",
            "version: 4567 (d6d24cd9)",
            "build: d6d24cd9 (4567)",
            "main: build = 4567 (66874d4)",
            "version: 1.0.0-dev (build 4567, commit 77918caf3)",
            "llama-b4567-bin-win-cuda-cu12.2.0-x64.zip",
            "https://github.com/ggml-org/llama.cpp/releases/tag/b4567",
        ];
        for text in builds {
            assert_eq!(build_named(text), Some(4567), "{text}");
        }
        for text in ["2025-07-17", "b24c3049d", "34073647", "#6796", "b1306~1", "v1.0", "HEAD"] {
            assert_eq!(build_named(text), None, "{text}");
        }
        assert_eq!(both_ends("https://github.com/o/r/compare/b1...b22?w=1"), Some(("b1", "b22")));
    }
}
