//! Reads versions and ranges as people write them, for a clone, a folder of releases and GitHub alike.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil::Date;
use regex::{Regex, regex};

use crate::record::Pair;

/// One of the ways in which people name a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    /// Branches, forks and shallow clones count their own builds, so the hash goes before a number beside it.
    Hash {
        hash: String,
        build: Option<u64>,
    },
    Build(u64),
    PullRequest(u64),
    Day(Date),
    Latest,
}

/// Each form has its value as its one group.
const HASH_FORMS: &[&str] = &[
    r"^(HASH)$",
    r"/commits?/(HASH)\b",
    r"\bllama\.cpp@(HASH)\b",
    r#"\bcommit(?::? |="?|": ?")(HASH)\b"#,
    r"\d+ \((HASH)\)",
    r"\b(HASH) \(#?\d+\)",
    r"\b(?:master|b\d{1,5})-(HASH)\b",
];
const BUILD_FORMS: &[&str] = &[
    r"^b?(\d{1,6})$",
    r"\b(?:build|version) ?[:=]? ?b?(\d{1,6})(?:$|[ ,)])",
    r"\bHASH \((\d{1,6})\)",
    r"^(\d{1,6}) \(HASH\)",
    r"(?:^|[-/:@\[. `])b(\d{1,6})(?:$|[-/\].])",
    r"-b(\d{1,6})$",
];
const PULL_REQUEST_FORMS: &[&str] = &[r"/pull/(\d+)", r"^(?:(?:pr|pull|pull request) ?#?|#)(\d+)$"];
/// With one of these words, a text means another version than the one that it mentions, or a further one.
const LINKS: &str = "before after prior previous parent than until to through between and vs versus - – — -> => →";

fn pattern(form: &str) -> Regex {
    Regex::new(&format!("(?i-u){}", form.replace("HASH", "[0-9a-f]{7,64}"))).expect("a valid pattern")
}

fn patterns(forms: &[&str]) -> Vec<Regex> {
    forms.iter().map(|form| pattern(form)).collect()
}

/// Each value that one of `patterns` finds.
fn values<T: FromStr + Ord>(patterns: &[Regex], text: &str) -> BTreeSet<T> {
    patterns.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|found| found[1].parse().ok()).collect()
}

/// Removes the marks that prose and Markdown put around a name.
pub fn bare(text: &str) -> &str {
    let is_mark = |c: char| c.is_whitespace() || "`'\"*“”‘’<>".contains(c);
    text.trim_start_matches(is_mark).trim_end_matches(|c: char| is_mark(c) || c == '.' || c == ',')
}

/// What names the version, where `text` is a program's output or a line of git's log.
/// The rest is a commit's subject, or tells of devices and the compiler, which has hashes and numbers of its own.
fn heart_of_output(text: &str) -> Option<String> {
    static LOGGED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:commit )?\[?(HASH)\]?:? [ -~]+ \(#\d+\)$"));
    static ANY_HASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bHASH\b"));
    if let Some(found) = LOGGED.captures(bare(text)).filter(|_| ANY_HASH.find_iter(text).count() == 1) {
        return Some(found[1].to_owned());
    }
    let lines = Vec::from_iter(
        regex!(r"(?m)^ *(?:version|build): .*").find_iter(text).flat_map(|line| line.as_str().split(" with ").next()),
    );
    (text.contains('\n') && !lines.is_empty()).then(|| lines.join("\n"))
}

impl Version {
    /// `None` if `text` names no version, or several. git may still know it.
    pub fn read(text: &str) -> Option<Self> {
        static HASHES: LazyLock<Vec<Regex>> = LazyLock::new(|| patterns(HASH_FORMS));
        static BUILDS: LazyLock<Vec<Regex>> = LazyLock::new(|| patterns(BUILD_FORMS));
        static PULL_REQUESTS: LazyLock<Vec<Regex>> = LazyLock::new(|| patterns(PULL_REQUEST_FORMS));
        static LATEST: LazyLock<Regex> = LazyLock::new(|| pattern("^(?:the )?latest(?: (?:version|release|build))?$"));
        let text = &bare(heart_of_output(text).as_deref().unwrap_or(text)).to_lowercase();
        let before_remarks = text.split(['(', '\n']).next().unwrap_or_default();
        if before_remarks.split(' ').any(|word| LINKS.split(' ').any(|link| link == word.trim_end_matches('.'))) {
            return None;
        }
        let mut hashes: BTreeSet<String> = values(&HASHES, text);
        let mut builds: BTreeSet<u64> = if hashes.contains(text) { BTreeSet::new() } else { values(&BUILDS, text) };
        // git's own `:/words` looks for a commit's message.
        for word in text.split(|c: char| c.is_whitespace() || "()`,".contains(c)).filter(|_| !text.starts_with(":/")) {
            let word = bare(word).trim_end_matches(':');
            if !is_hash(word) {
                builds.extend(tag_number(word));
            } else if word.contains(char::is_numeric) && word.contains(char::is_alphabetic) {
                hashes.insert(word.to_owned());
            }
        }
        // One hash may stand twice, in two lengths.
        let hash = hashes.last().cloned();
        if builds.len() > 1 || hash.as_ref().is_some_and(|long| hashes.iter().any(|short| !long.starts_with(short))) {
            return None;
        }
        let build = builds.pop_first();
        if let Some(hash) = hash {
            return Some(Self::Hash { hash, build });
        }
        let pull_request = values(&PULL_REQUESTS, text).pop_first().map(Self::PullRequest);
        let latest = LATEST.is_match(text).then_some(Self::Latest);
        pull_request.or(build.map(Self::Build)).or(latest).or_else(|| read_day(text).map(Self::Day))
    }

    /// The build number that it states.
    pub fn build(&self) -> Option<u64> {
        match self {
            Self::Hash { build, .. } => *build,
            Self::Build(number) => Some(*number),
            _ => None,
        }
    }
}

/// Where `text` is like `just before b4365`, the version that it mentions.
pub fn successor_in(text: &str) -> Option<&str> {
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| pattern("^(?:(?:just|right) )?before +"));
    let text = bare(text);
    Some(&text[BEFORE.find(text)?.end()..])
}

pub fn is_hash(text: &str) -> bool {
    text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The number in a build's tag, such as `b4100`.
pub fn tag_number(name: &str) -> Option<u64> {
    if is_hash(name) { None } else { name.strip_prefix('b')?.parse().ok() }
}

/// Only spellings that cannot be misread: 01/02/2024 is two different days.
fn read_day(text: &str) -> Option<Date> {
    static ORDINAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d)(st|nd|rd|th)\b|,"));
    let text = ORDINAL.replace_all(text, "$1");
    let formats = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"];
    formats.iter().filter_map(|format| Date::strptime(format, &*text).ok()).find(|day| day.year() >= 1970)
}

/// The build number in the name of a release's file or folder, such as `llama-b3681-bin-ubuntu-x64`.
pub fn build_number_in(name: &str) -> Option<u64> {
    let number = regex!(r"(?i)(?:^b?|[^a-z0-9]b)(\d{1,6})(?:$|[^a-z0-9])");
    number.captures(name)?[1].parse().ok()
}

/// The ends of a range. Either text may name both, and then the other text goes before its half.
pub fn range_ends<'a>(from: Option<&'a str>, to: Option<&'a str>) -> Pair<Option<&'a str>> {
    let (in_from, in_to) = (from.and_then(split_range), to.and_then(split_range));
    Pair {
        older: in_from.map(|ends| ends.older).or(from).or(in_to.map(|ends| ends.older)),
        newer: in_to.map(|ends| ends.newer).or(to).or(in_from.map(|ends| ends.newer)),
    }
}

/// The two ends in a compare link, `A..B`, `between A and B`, `A -> B` and the like.
fn split_range(text: &str) -> Option<Pair<&str>> {
    static WHOLE: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let forms =
            [r"(?i)^between (.+) and (.+)$", r"^\S*/compare/(\S*[^.\s])\.{2,3}([^.\s][^\s?#]*)", r"^(b\d+)[-–](b\d+)$"];
        forms.iter().map(|form| Regex::new(form).expect("a valid pattern")).collect()
    });
    static OPENER: LazyLock<Regex> = LazyLock::new(|| pattern("^(?:between|from) +"));
    let separator = regex!(r"(?i) +(?:to|until|through|vs\.?|versus|-|–|—) +| *(?:-+>|=>|→|\.{2,3}) *");
    if heart_of_output(text).is_some() {
        return None;
    }
    let text = bare(text);
    if let Some(found) = WHOLE.iter().find_map(|form| form.captures(text)) {
        let (_, [older, newer]) = found.extract();
        return Some(Pair { older, newer });
    }
    let text = &text[OPENER.find(text).map_or(0, |opener| opener.end())..];
    // One word may be any name that git knows, but the two dots of a path part nothing.
    let is_word = |end: &str| !end.is_empty() && !end.contains(' ') && !end.starts_with('/') && !end.ends_with('/');
    let is_end = |end: &str| is_word(end) || (end.contains(' ') && Version::read(end).is_some());
    let halves = |at: regex::Match<'_>| {
        let (first, second) = (&text[..at.start()], &text[at.end()..]);
        let builds = Pair { older: first, newer: second }.map(|end| Version::read(end)?.build()).transpose();
        // Unlike the other separators, `vs` says nothing of the order.
        if at.as_str().contains(['v', 'V']) && builds.is_some_and(|builds| builds.older > builds.newer) {
            Pair { older: second, newer: first }
        } else {
            Pair { older: first, newer: second }
        }
    };
    separator.find_iter(text).map(halves).find(|ends| is_end(ends.older) && is_end(ends.newer))
}

#[cfg(test)]
mod tests {
    use super::Version::*;
    use super::*;

    #[test]
    fn versions_are_read_as_people_write_them() {
        let hash = |text: &str| Some(Hash { hash: text.into(), build: None });
        let both = |text: &str, build| Some(Hash { hash: text.into(), build: Some(build) });
        let day = Some(Day(jiff::civil::date(2025, 7, 17)));
        let cases = [
            ("b4365", Some(Build(4365))),
            ("release b3000", Some(Build(3000))),
            ("llama.cpp b3000 (CUDA 12.4)", Some(Build(3000))),
            ("b3000 onward", Some(Build(3000))),
            ("Pull #7000", Some(PullRequest(7000))),
            ("build=3681 commit=\"df270ef7\"", both("df270ef7", 3681)),
            ("4040", Some(Build(4040))),
            ("**`b1306`**.", Some(Build(1306))),
            ("34073647", hash("34073647")),
            ("b24c3049d", hash("b24c3049d")),
            ("Master-2d5db48", hash("2d5db48")),
            ("version: 4567 (d6d24cd9)", both("d6d24cd9", 4567)),
            ("build: 4567 (d6d24cd9) with cc 13.2 for x86_64-linux-gnu", both("d6d24cd9", 4567)),
            (
                "$ ./b1/main --version\nversion: 4567 (d6d24cd9)\nbuilt with cc (llvm 0a1b2c3d4e)",
                both("d6d24cd9", 4567),
            ),
            ("version: 4567 (d6d24cd9)\nversion: 4600 (e7da954ec)", None),
            ("build: d6d24cd9 (4567)", both("d6d24cd9", 4567)),
            ("main: build = 590 (66874d4)", both("66874d4", 590)),
            ("version: 0.1.0-dev (build 10429, commit 77918caf3)", both("77918caf3", 10429)),
            ("b9670-02810c7aa", both("02810c7aa", 9670)),
            ("llama-b3681-bin-win-cuda-cu12.2.0-x64", Some(Build(3681))),
            ("~/dl/llama-b3681-bin-ubuntu-x64.tar.gz", Some(Build(3681))),
            ("server-cuda-b9301", Some(Build(9301))),
            ("https://github.com/ggml-org/llama.cpp/commit/A5251CA1", hash("a5251ca1")),
            ("https://github.com/ggerganov/llama.cpp/releases/tag/b2715", Some(Build(2715))),
            ("#6796", Some(PullRequest(6796))),
            ("https://github.com/ggml-org/llama.cpp/pull/6796/files", Some(PullRequest(6796))),
            ("[a5251ca] server : move slots and tasks to b12 (#17996)", hash("a5251ca")),
            ("a5251ca (#17996) to 6e1531aca (#18000)", None),
            ("a5251ca (#17996)", hash("a5251ca")),
            ("[b4110](https://github.com/o/r/commit/abcdef012)", both("abcdef012", 4110)),
            ("2025-07-17", day.clone()),
            ("july 17 2025", day.clone()),
            ("Jul 17th, 2025", day.clone()),
            ("17 July 2025", day),
            ("latest", Some(Latest)),
            ("the latest release", Some(Latest)),
            (" `B4567`.", Some(Build(4567))),
            ("Build 4400", Some(Build(4400))),
            ("b4409(Broken)", Some(Build(4409))),
            ("starting from b4409", Some(Build(4409))),
            ("b4409 Windows CUDA", Some(Build(4409))),
            ("master `e7da954ec` (b4409)", both("e7da954ec", 4409)),
            ("e7da954ec is the first bad commit", hash("e7da954ec")),
            ("b4400 (good), b4409 (bad)", None),
            ("b4400..b4409", None),
            ("6e1531aca, e7da954ec", None),
            ("b4400 vs the master branch", None),
            ("after b4409", None),
            ("v1.0", None),
            ("HEAD~14", None),
            ("b1306~1", None),
            ("three weeks ago", None),
            ("August 21st", None),
            ("01/02/2024", None),
            ("01/02/24", None),
        ];
        for (text, expected) in cases {
            assert_eq!(Version::read(text), expected, "{text}");
        }
    }

    #[test]
    fn one_text_can_name_both_ends() {
        let split = |text| split_range(text).map(|ends| (ends.older, ends.newer));
        assert_eq!(split("https://github.com/o/r/compare/b1...b22?w=1"), Some(("b1", "b22")));
        assert_eq!(split("between `b1` and b22"), Some(("`b1`", "b22")));
        for text in
            ["between b1 to b22", "b1 - b22", "b1 -> b22", "b1→b22", "b1 versus b22", "from b1 to b22", "b1-b22"]
        {
            assert_eq!(split(text), Some(("b1", "b22")), "{text}");
        }
        assert_eq!(split("from version 44 to version 49"), Some(("version 44", "version 49")));
        assert_eq!(split("commit 6e1531aca → commit e7da954ec"), Some(("commit 6e1531aca", "commit e7da954ec")));
        assert_eq!(split("b22 vs b1"), Some(("b1", "b22")));
        assert_eq!(split("b22 to b1"), Some(("b22", "b1")));
        assert_eq!(split("from b1 to latest build"), Some(("b1", "latest build")));
        assert_eq!(split("v1.2..v1.3"), Some(("v1.2", "v1.3")));
        assert_eq!(split("../llama-b3681-bin.zip"), None);
        assert_eq!(range_ends(None, Some("b1..b22")), Pair { older: Some("b1"), newer: Some("b22") });
        assert_eq!(range_ends(Some("b1..b22"), Some("b9")), Pair { older: Some("b1"), newer: Some("b9") });
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_text_with_two_builds_is_a_range_or_is_refused(
            opener in "(|from |between |good: |`)",
            middle in "( |, | vs | and |-|\\.\\.|→| \\(ok\\) | é |` to `)",
        ) {
            let text = format!("{opener}b4400{middle}b4409");
            let ends = range_ends(Some(&text), None).map(|end| end.and_then(Version::read));
            proptest::prop_assert!(ends.older.is_none() || ends.newer == Some(Build(4409)), "{text}");
        }
    }
}
