//! Finds the commit that a person means: a hash, a build, a version line, a link or a date.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use git2::{ErrorCode, Oid};
use jiff::civil::Date;
use regex::Regex;

use super::repo::Repo;

/// One of the ways in which people name a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Endpoint {
    Hash(String),
    Build(u64),
    PullRequest(u64),
    Day(Date),
    Latest,
}

type Reading = fn(&str) -> Option<Endpoint>;

const HASH: Reading = |text| Some(Endpoint::Hash(text.to_lowercase()));
const BUILD: Reading = |text| text.parse().ok().map(Endpoint::Build);
const PULL_REQUEST: Reading = |text| text.parse().ok().map(Endpoint::PullRequest);

/// The first form that matches wins. Branches and forks count their own
/// builds, so where a text has both a hash and a number, the hash comes first.
const FORMS: &[(&str, Reading)] = &[
    (r"^(HASH)$", HASH),
    (r"/commits?/(HASH)\b", HASH),
    (r#"\bcommit(?::? |="?|": ?")(HASH)\b"#, HASH),
    (r"\d+ \((HASH)\)", HASH),
    (r"\b(HASH) \(#?\d+\)", HASH),
    (r"\b(?:master|b\d{1,5})-(HASH)\b", HASH),
    (r"/pull/(\d+)", PULL_REQUEST),
    (r"^(?:(?:pr|pull|pull request) ?#?|#)(\d+)$", PULL_REQUEST),
    (r"^(?:(?:build|version):? ?)?b?(\d{1,6})$", BUILD),
    (r"(?:^|[-/:\[])b(\d{1,6})(?:$|[-/\].])", BUILD),
    (r"^(?:(?:llama\.cpp|release|build|version|tag):? )*b(\d{1,6})(?: \((?u:[^()])*\)| onwards?)?$", BUILD),
    (r"^(latest)$", |_| Some(Endpoint::Latest)),
];

static PATTERNS: LazyLock<Vec<(Regex, Reading)>> = LazyLock::new(|| {
    let compile = |pattern: &str| Regex::new(&format!("(?i-u){}", pattern.replace("HASH", "[0-9a-f]{7,64}")));
    FORMS.iter().map(|(pattern, reading)| (compile(pattern).expect("a valid pattern"), *reading)).collect()
});

/// Removes the marks that prose and Markdown put around a name.
fn bare(text: &str) -> &str {
    let is_mark = |c: char| c.is_whitespace() || "`'\"*“”‘’<>".contains(c);
    text.trim_start_matches(is_mark).trim_end_matches(|c: char| is_mark(c) || c == '.' || c == ',')
}

fn parse(text: &str) -> Option<Endpoint> {
    let by_form = PATTERNS.iter().find_map(|(pattern, reading)| reading(pattern.captures(text)?.get(1)?.as_str()));
    by_form.or_else(|| parse_day(text).map(Endpoint::Day))
}

/// Only spellings that cannot be misread: 01/02/2024 is two different days.
fn parse_day(text: &str) -> Option<Date> {
    static ORDINAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(\d)(st|nd|rd|th)\b|,").expect("a valid pattern"));
    let text = ORDINAL.replace_all(text, "$1");
    let formats = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y"];
    formats.iter().filter_map(|format| Date::strptime(format, &*text).ok()).find(|day| day.year() >= 1970)
}

/// The build number in a release's name, such as `llama-b3681-bin-ubuntu-x64`.
pub fn build_number_in(name: &str) -> Option<u64> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)(?:^b?|[^a-z0-9]b)(\d{1,6})(?:$|[^a-z0-9])").expect("a valid pattern"));
    NUMBER.captures(name)?[1].parse().ok()
}

/// The two ends in a compare link, `A..B`, `between A and B`, `A -> B` and the like.
fn split_range(text: &str) -> Option<(&str, &str)> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"^between (.+) and (.+)$",
            r"^(?:\S*/compare/)?(\S*[^.\s])\.{2,3}([^.\s][^\s?#]*)",
            r"^(?:between |from )?(\S+) +(?:to|until|through|vs\.?|versus|-|–|—|\.{2,3}) +(\S+)$",
            r"^(\S+?) *(?:-+>|=>|→) *(\S+)$",
        ];
        Regex::new(&format!("(?i){}", forms.join("|"))).expect("a valid pattern")
    });
    let captures = RANGE.captures(text)?;
    let mut ends = captures.iter().skip(1).flatten().map(|end| end.as_str());
    Some((ends.next()?, ends.next()?))
}

impl Repo {
    /// The older end of a range, or the one commit that `text` names.
    pub fn resolve_start(&self, text: &str) -> Result<Oid> {
        self.resolve(split_range(bare(text)).map_or(text, |(start, _)| start))
    }

    /// The newer end: `end`, else the second half of a `start` that names both, else `HEAD`.
    pub fn resolve_end(&self, start: Option<&str>, end: Option<&str>) -> Result<Oid> {
        let second_half = end.or(start).and_then(|text| split_range(bare(text))).map(|(_, end)| end);
        self.resolve(second_half.or(end).unwrap_or("HEAD"))
    }

    pub fn has_reference(&self, name: &str) -> bool {
        self.inner.resolve_reference_from_short_name(name).is_ok()
    }

    pub fn resolve(&self, typed: &str) -> Result<Oid> {
        let text = bare(typed);
        if let Some((word, rest)) = text.split_once(' ')
            && word.eq_ignore_ascii_case("before")
        {
            return self.by_git_syntax(&format!("{}~1", self.resolve(rest)?));
        }
        let by_name = || self.inner.resolve_reference_from_short_name(text).ok()?.peel_to_commit().ok();
        match parse(text) {
            // Some `master-<hash>` tags point past the hash in their name.
            Some(Endpoint::Hash(hash)) => {
                self.by_git_syntax(&hash).or_else(|error| by_name().map(|c| c.id()).ok_or(error))
            }
            _ if let Some(commit) = by_name() => Ok(commit.id()),
            Some(Endpoint::Build(number)) => self.by_build(number),
            Some(Endpoint::PullRequest(number)) => self.by_pull_request(number),
            Some(Endpoint::Day(day)) => self.by_day(day),
            Some(Endpoint::Latest) => self.main_branch(),
            None => self.by_git_syntax(text),
        }
    }

    fn by_git_syntax(&self, text: &str) -> Result<Oid> {
        // git would read the start of `b1306~1` as an abbreviated hash.
        if let Some(at) = text.find(['~', '^'])
            && let Some(Endpoint::Build(_)) = parse(&text[..at])
        {
            return self.by_git_syntax(&format!("{}{}", self.resolve(&text[..at])?, &text[at..]));
        }
        let find = |spec: &str| self.inner.revparse_single(spec).and_then(|object| object.peel_to_commit());
        let found = find(text).or_else(|error| find(&format!("origin/{text}")).map_err(|_| error));
        found.map(|commit| commit.id()).map_err(|error| {
            if error.code() == ErrorCode::Ambiguous {
                return anyhow!("`{text}` fits several objects\nhint: give more of the hash");
            }
            let hint = self.shallow_hint().unwrap_or(
                "run `git fetch --tags` if it is new; or give a hash, a build (b4365), a pull request (#6796) or a date (2025-07-17)",
            );
            anyhow!("unknown revision `{text}`\nhint: {hint}")
        })
    }

    fn main_branch(&self) -> Result<Oid> {
        let first_of = |names: &[&str]| names.iter().find_map(|name| Some(self.inner.revparse_single(name).ok()?.id()));
        match (first_of(&["master", "main"]), first_of(&["origin/HEAD", "origin/master", "origin/main"])) {
            // A local branch may lag behind the one that was fetched.
            (Some(local), Some(remote)) if self.inner.graph_descendant_of(remote, local)? => Ok(remote),
            (Some(tip), _) | (None, Some(tip)) => Ok(tip),
            (None, None) => self.by_git_syntax("HEAD"),
        }
    }

    /// A build's tag or, as many have none, the commit with that many ancestors.
    fn by_build(&self, number: u64) -> Result<Oid> {
        if let Ok(tag) = self.inner.find_reference(&format!("refs/tags/b{number}")) {
            return Ok(tag.peel_to_commit()?.id());
        }
        if let Some(hint) = self.shallow_hint() {
            bail!("build {number} has no tag here, and commits cannot be counted\nhint: {hint}");
        }
        let line = self.first_parents(self.main_branch()?)?;
        match line.get(line.partition_point(|id| self.build_number(*id).unwrap_or(0) < number)) {
            Some(id) if self.build_number(*id)? == number => Ok(*id),
            Some(_) => bail!("no commit of the main branch is build {number}\nhint: give its hash"),
            None => bail!(
                "build {number} is newer than this clone\nhint: run `git fetch --tags`; for a hash, give 7 digits or more"
            ),
        }
    }

    /// llama.cpp's build number: `git rev-list --count`.
    pub fn build_number(&self, id: Oid) -> Result<u64> {
        let mut walk = self.inner.revwalk()?;
        walk.push(id)?;
        Ok(walk.count() as u64)
    }

    fn newest_on_main(&self, wanted: impl Fn(&crate::record::RevisionInfo) -> bool) -> Result<Option<Oid>> {
        for id in self.first_parents(self.main_branch()?)?.into_iter().rev() {
            if wanted(&self.describe(id, 0)?) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    fn by_pull_request(&self, number: u64) -> Result<Oid> {
        let hint =
            self.shallow_hint().unwrap_or("run `git fetch`; if it is not merged, fetch its branch and give that");
        self.newest_on_main(|commit| commit.pull_request() == Some(number))?
            .ok_or_else(|| anyhow!("no commit of the main branch comes from pull request #{number}\nhint: {hint}"))
    }

    fn by_day(&self, day: Date) -> Result<Oid> {
        let hint = self.shallow_hint().unwrap_or("give a later day");
        let utc = jiff::tz::Offset::UTC;
        self.newest_on_main(|commit| commit.date.is_some_and(|date| utc.to_datetime(date).date() <= day))?
            .ok_or_else(|| anyhow!("the main branch has no commit on or before {day}\nhint: {hint}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Endpoint::*;
    use super::*;

    #[test]
    fn endpoints_are_read_as_people_write_them() {
        let hash = |text: &str| Some(Hash(text.into()));
        let day = Some(Day(jiff::civil::date(2025, 7, 17)));
        let cases = [
            ("b4365", Some(Build(4365))),
            ("release b3000", Some(Build(3000))),
            ("llama.cpp b3000 (CUDA 12.4)", Some(Build(3000))),
            ("b3000 onward", Some(Build(3000))),
            ("Pull #7000", Some(PullRequest(7000))),
            ("build=3681 commit=\"df270ef7\"", hash("df270ef7")),
            ("4040", Some(Build(4040))),
            ("**`b1306`**.", Some(Build(1306))),
            ("34073647", hash("34073647")),
            ("b24c3049d", hash("b24c3049d")),
            ("Master-2d5db48", hash("2d5db48")),
            ("version: 4567 (d6d24cd9)", hash("d6d24cd9")),
            ("build: 4567 (d6d24cd9) with cc 13.2 for x86_64-linux-gnu", hash("d6d24cd9")),
            ("build: d6d24cd9 (4567)", hash("d6d24cd9")),
            ("main: build = 590 (66874d4)", hash("66874d4")),
            ("version: 0.1.0-dev (build 10429, commit 77918caf3)", hash("77918caf3")),
            ("b9670-02810c7aa", hash("02810c7aa")),
            ("llama-b3681-bin-win-cuda-cu12.2.0-x64", Some(Build(3681))),
            ("~/dl/llama-b3681-bin-ubuntu-x64.tar.gz", Some(Build(3681))),
            ("server-cuda-b9301", Some(Build(9301))),
            ("https://github.com/ggml-org/llama.cpp/commit/A5251CA1", hash("a5251ca1")),
            ("https://github.com/ggerganov/llama.cpp/releases/tag/b2715", Some(Build(2715))),
            ("#6796", Some(PullRequest(6796))),
            ("https://github.com/ggml-org/llama.cpp/pull/6796/files", Some(PullRequest(6796))),
            ("a5251ca (#17996)", hash("a5251ca")),
            ("[b4110](https://github.com/o/r/commit/abcdef012)", hash("abcdef012")),
            ("2025-07-17", day.clone()),
            ("july 17 2025", day.clone()),
            ("Jul 17th, 2025", day.clone()),
            ("17 July 2025", day),
            ("latest", Some(Latest)),
            ("HEAD~14", None),
            ("b1306~1", None),
            ("three weeks ago", None),
            ("August 21st", None),
            ("01/02/2024", None),
            ("01/02/24", None),
        ];
        for (text, expected) in cases {
            assert_eq!(parse(bare(text)), expected, "{text}");
        }
    }

    #[test]
    fn one_text_can_name_both_ends() {
        assert_eq!(split_range("https://github.com/o/r/compare/b1...b22?w=1"), Some(("b1", "b22")));
        assert_eq!(split_range("between `b1` and b22"), Some(("`b1`", "b22")));
        for text in ["between b1 to b22", "b1 - b22", "b1 -> b22", "b1→b22", "b1 versus b22", "from b1 to b22"] {
            assert_eq!(split_range(text), Some(("b1", "b22")), "{text}");
        }
        assert_eq!(split_range("v1.2..v1.3"), Some(("v1.2", "v1.3")));
        assert_eq!(split_range("../llama-b3681-bin.zip"), None);
    }
}
