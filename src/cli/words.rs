//! This call's own words, for handing them on.

use crate::record::quoted;

/// A command line, cut at `--`.
pub struct Words {
    pub flags: Vec<String>,
    /// `--` and all after it.
    pub arguments: Vec<String>,
}

/// This call without the flags in `dropped`, and without their values.
pub fn words_without(dropped: &[&str]) -> Words {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        match word.split_once('=').map_or(word.as_str(), |(name, _)| name) {
            "--" => return Words { flags, arguments: [word].into_iter().chain(words).collect() },
            name if !dropped.contains(&name) => flags.push(word),
            name if name == word && !["--json", "--dry-run"].contains(&name) => _ = words.next(),
            _ => {}
        }
    }
    Words { flags, arguments: Vec::new() }
}

/// This call, as a line that someone else can paste: without the flags that name this machine's folders.
pub fn command_line() -> String {
    let Words { flags, arguments } = words_without(&["--out", "--cache-dir", "--repo", "--json"]);
    format!("llamatrack {}", quoted(flags.iter().chain(&arguments)))
}
