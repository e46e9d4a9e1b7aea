//! This call's own words, for handing them on.

use super::commands::cli;
use crate::record::quoted;

/// A command line, cut at `--`.
pub struct Words {
    /// The command's name, then the words that belong to no flag, then the flags.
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
    let (cli, name) = (cli(), words.next().unwrap_or_default());
    let known = cli.find_subcommand(&name).into_iter().flat_map(|command| command.get_arguments());
    let mut with_value = Vec::new();
    for flag in known.filter(|flag| flag.get_action().takes_values()) {
        with_value.extend(flag.get_long().map(|long| format!("--{long}")));
        with_value.extend(flag.get_short().map(|short| format!("-{short}")));
    }
    let (mut leading, mut flags, mut arguments) = (vec![name], Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let value = if with_value.contains(&word) { words.next() } else { None };
        match word.split('=').next().unwrap_or_default() {
            "--" => arguments.extend([word].into_iter().chain(&mut words)),
            name if dropped.contains(&name) => {}
            name if name.starts_with('-') => flags.extend([word].into_iter().chain(value)),
            _ => leading.push(word),
        }
    }
    Words { flags: [leading, flags].concat(), arguments }
}

/// This call, as a line that someone else can paste: without the flags that name this machine's folders.
pub fn command_line() -> String {
    command_line_with(&[])
}

/// The same, with `further` flags.
pub fn command_line_with(further: &[String]) -> String {
    quoted(words_without(&["--out", "--cache-dir", "--repo", "--json"]).with(further))
}
