//! Reads the revision that a line names, whether a program printed it or a person wrote it.

use std::sync::LazyLock;

use regex::Regex;

use super::found::Role;
use crate::system::git::{is_hash, tag_number};

/// A revision, as one line names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// A hash, or else a build such as `b4100`.
    pub commit: String,
    pub build_number: Option<u64>,
}

/// Where a program prints its build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Printed {
    /// At the top of its log.
    AtStart,
    /// Below its table, as `llama-bench` does.
    AtEnd,
    /// In answer to `--version`, which is another call than the one that was timed.
    OnRequest,
}

const PRINTED: &[(&str, Printed)] = &[
    (r"\bbuild ?[:=] NUMBER \(HASH\)", Printed::AtStart),
    (r#"\bbuild"?[=:] ?NUMBER[ ,]+"?commit"?[=:] ?"?HASH"#, Printed::AtStart),
    (r#"\b(?:build|build_info|system_fingerprint)"? *[:=] *"?bNUMBER-HASH"#, Printed::AtStart),
    (r"\bbuild: HASH \(NUMBER\)", Printed::AtEnd),
    (r"\bversion: NUMBER \(HASH\)", Printed::OnRequest),
    (r"\bversion: [!-~]+ \(build NUMBER, commit HASH\)", Printed::OnRequest),
];

/// The build that a program printed on this line.
pub fn printed(line: &str) -> Option<(Name, Printed)> {
    static PATTERNS: LazyLock<Vec<(Regex, Printed)>> = LazyLock::new(|| {
        let compile = |pattern: &str| {
            let pattern = pattern.replace("NUMBER", r"(?<number>\d{1,6})").replace("HASH", "(?<hash>[0-9a-f]{7,40})");
            Regex::new(&format!("(?i-u){pattern}")).expect("a valid pattern")
        };
        PRINTED.iter().map(|(pattern, place)| (compile(pattern), *place)).collect()
    });
    PATTERNS.iter().find_map(|(pattern, place)| {
        let found = pattern.captures(line)?;
        Some((Name { commit: found["hash"].to_lowercase(), build_number: counted_build(&found["number"]) }, *place))
    })
}

/// A build from a shallow clone or an archive counts itself as 0 or 1, which says nothing of its age.
fn counted_build(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|number| *number > 1)
}

/// The one revision that a caption, a cell or a program's path names. `None` if it names several,
/// or speaks of something beside the revision, as `before abc1234` and `abc1234 reverted` do.
pub fn written(words: &str) -> Option<Name> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        // Drivers and operating systems have versions and builds too.
        let spelled_out =
            r"(?:^|(?:llama\.cpp|old|older|new|newer|latest|good|bad|on|with|using|to) )(?:build|version|release):? ";
        Regex::new(&format!(
            r"(?i-u)\b(?:(?<hash>[0-9a-f]{{7,40}})|(?:b|{spelled_out})(?<number>\d{{3,5}})(?<more>\.\d+)?)\b"
        ))
        .expect("a valid pattern")
    });
    static BESIDE: LazyLock<Regex> = LazyLock::new(|| {
        let relation =
            "before|after|prior to|preceding|since|until|than|from|to|vs\\.?|versus|without|with|top of|parent of";
        let noun = "(?:(?:the|this|that) )?(?:(?:commit|build|version|release|change) )?";
        let mention = r#"[("']?(?:[0-9a-f]{7,40}|b?\d{3,5})\b"#;
        let pattern =
            format!(r"(?i-u)\b(?:{relation}) {noun}{mention}|\bp(?:re|ost)-|revert|patch|cherry|[0-9a-f][~^]| \+ ");
        Regex::new(&pattern).expect("a valid pattern")
    });
    static NEUTRAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i-u)^with |\b(?:(?:switch|back|updat|upgrad|downgrad)\w* to|(?:results?|output|logs?) (?:from|with)) ",
        )
        .expect("a valid pattern")
    });
    if BESIDE.is_match(&NEUTRAL.replace_all(words, " ")) {
        return None;
    }
    let (mut hashes, mut numbers) = (Vec::new(), Vec::new());
    for mention in MENTION.captures_iter(words) {
        match (mention.name("hash"), mention.name("number")) {
            (Some(hash), _) if has_digit_and_letter(hash.as_str()) => hashes.push(hash.as_str().to_lowercase()),
            (_, Some(number)) if mention.name("more").is_none() => numbers.extend(counted_build(number.as_str())),
            _ => {}
        }
    }
    // A link to a commit shows its hash twice, once shortened.
    hashes.dedup_by(|later, earlier| later.starts_with(earlier.as_str()) || earlier.starts_with(later.as_str()));
    numbers.dedup();
    match (hashes.as_slice(), numbers.as_slice()) {
        ([hash], [] | [_]) => Some(Name { commit: hash.clone(), build_number: numbers.first().copied() }),
        ([], [number]) => Some(Name { commit: format!("b{number}"), build_number: Some(*number) }),
        _ => None,
    }
}

/// Tells a hash from a date or a size, which has no letter, and from a word, which has no digit.
fn has_digit_and_letter(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_alphabetic())
}

/// The revision in a table's cell or a column's name, which may also be a branch or any other label.
pub fn of_cell(cell: &str) -> Name {
    let lower = cell.to_lowercase();
    if is_hash(&lower) || tag_number(&lower).is_some() {
        return Name { build_number: tag_number(&lower), commit: lower };
    }
    written(cell).unwrap_or(Name { commit: cell.to_owned(), build_number: None })
}

/// The parts of the one version in a caption such as `0.6.8` or `llama-cpp-python v0.3.0`.
pub fn version(caption: &str) -> Option<Vec<u64>> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        let of_three_parts = r"(?:(?:ollama|llama-cpp-python) )?(?:v|ver|version)? ?([0-9]+\.[0-9]+\.[0-9]+)";
        // Without the product's name, two parts would be any figure.
        let of_koboldcpp = r"koboldcpp v?([0-9]+(?:\.[0-9]+){1,2})";
        Regex::new(&format!("(?i-u)^(?:{of_three_parts}|{of_koboldcpp})$")).expect("a valid pattern")
    });
    let (_, [version]) = VERSION.captures(caption)?.extract();
    version.split('.').map(|part| part.parse().ok()).collect()
}

/// Which side of a comparison these words announce, if only one.
pub fn role(words: &str) -> Option<Role> {
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\b(?:before|old|older|previous|previously|earlier|good|baseline)\b")
            .expect("a valid pattern")
    });
    static AFTER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\b(?:after|new|newer|latest|current|now|bad|pr)\b").expect("a valid pattern")
    });
    // `Before this PR` and `after the old fix` say which side they are with their first word.
    let first = words.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
    match first.to_lowercase().as_str() {
        "before" | "without" => return Some(Role::Before),
        "after" => return Some(Role::After),
        _ => {}
    }
    match (BEFORE.is_match(words), AFTER.is_match(words)) {
        (true, false) => Some(Role::Before),
        (false, true) => Some(Role::After),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caption_names_a_revision_only_if_the_figures_below_are_surely_of_it() {
        let cases = [
            ("Old build 1b7c9e42", Some("1b7c9e42")),
            ("Before, on b2568:", Some("b2568")),
            ("With commit 1B7C9E42:", Some("1b7c9e42")),
            ("Going back to b2568:", Some("b2568")),
            ("build 2568 (1b7c9e42)", Some("1b7c9e42")),
            ("[1b7c9e4](https://host/commit/1b7c9e42aa)", Some("1b7c9e4")),
            ("./llama-b2568-bin-win-x64/llama-cli", Some("b2568")),
            ("before commit 1b7c9e42:", None),
            ("1b7c9e42 reverted:", None),
            ("1b7c9e42~1", None),
            ("b2568 + my fix", None),
            ("Driver version 550:", None),
            ("version 535.104:", None),
            ("b2568 and b2570", None),
            ("slower than b2568:", None),
            ("On 20240301, defaced:", None),
        ];
        for (caption, commit) in cases {
            assert_eq!(written(caption).map(|name| name.commit).as_deref(), commit, "{caption}");
        }
    }
}
