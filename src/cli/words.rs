//! This call's own words, for handing them on.

use crate::record::quoted;

/// A command line, cut at `--`.
pub struct Words {
    pub flags: Vec<String>,
    /// `--` and all after it.
    pub arguments: Vec<String>,
}

impl Words {
    /// All the words of a call that has `further` flags, from the program's name on.
    pub fn with(self, further: &[String]) -> Vec<String> {
        [vec!["llamatrack".to_owned()], self.flags, further.to_vec(), self.arguments].concat()
    }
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
    command_line_with(&[])
}

/// The same, with `further` flags.
pub fn command_line_with(further: &[String]) -> String {
    quoted(words_without(&["--out", "--cache-dir", "--repo", "--json"]).with(further))
}
