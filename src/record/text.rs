//! Text from users' files, and small phrases for them.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// UTF-8, or UTF-16 by its byte order mark. More than `most_mib` is refused.
pub fn read_text(source: impl Read, most_mib: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take((most_mib << 20) + 1).read_to_end(&mut bytes)? as u64 > most_mib << 20 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over the limit of {most_mib} MiB")));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn read_file(path: &Path, most_mib: u64) -> io::Result<String> {
    read_text(File::open(path)?, most_mib)
}

/// Python writes a loss that has diverged as a bare `NaN`, which is no JSON. This makes it `null`.
pub fn without_nan(json: &str) -> Cow<'_, str> {
    static NOT_FINITE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("\s*:\s*)(?:NaN|-?Infinity)(?-u:\b)"#).expect("a valid pattern"));
    NOT_FINITE.replace_all(json, "${1}null")
}

/// Text from outside as one line that cannot steer a terminal.
pub fn one_line(text: &str) -> String {
    text.trim().replace(char::is_control, " ")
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
