//! Command lines as text, and quick questions to other programs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

/// Words as one line that a shell reads back as the same words.
pub fn quoted(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quote = |word: &str| quoter.quote(word).map(String::from).unwrap_or_default();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The output of a quick, trusted query such as `cc --version`.
pub fn output_of(mut command: impl Iterator<Item = impl AsRef<OsStr>>) -> Option<String> {
    let output = Command::new(command.next()?).args(command).env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
