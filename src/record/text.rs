//! Makes text from outside safe to show, and words small phrases.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// Python writes a loss that has diverged as a bare `NaN`, which is no JSON. This makes it `null`.
pub fn without_nan(json: &str) -> Cow<'_, str> {
    static NOT_FINITE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("\s*:\s*)(?:NaN|-?Infinity)(?-u:\b)"#).expect("a valid pattern"));
    NOT_FINITE.replace_all(json, "${1}null")
}

/// Text from outside as one line that cannot steer a terminal.
pub fn one_line(text: &str) -> String {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\0').replace(char::is_control, " ")
}

/// Text from outside that keeps its lines and tabs, and cannot steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// The start of `text`, as one line.
pub fn clipped(text: &str, characters: usize) -> String {
    one_line(&text.trim_start().chars().take(characters).collect::<String>())
}

/// `3 runs`, `1 run`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A hint with the one of `known` that is like `given`, or else with all of them.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let (given, known) = (clipped(given, 100).to_lowercase(), Vec::from_iter(known));
    let likeness = |name: &&str| strsim::jaro_winkler(&given, name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|name| likeness(name) > 0.8) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none to choose from".into(),
        None => format!("use one of {}", known.join(", ")),
    }
}

/// Words as one line that a shell reads back as the same words.
pub fn quoted(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: &str| quoter.quote(word).map(String::from).unwrap_or_default();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The words of a line, or `None` if a quote is not closed. On Windows a backslash is part of a path, and no escape.
pub fn split_words(line: &str) -> Option<Vec<String>> {
    if !cfg!(windows) {
        return shlex::split(line);
    }
    let words = shlex::split(&line.replace('\\', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', r"\")).collect())
}

/// A relative change, such as 0.12, as `+12.0%`.
pub fn percent(change: f64) -> String {
    format!("{:+.1}%", change * 100.0)
}
