//! Quick questions to other programs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

/// The output of a quick, trusted query such as `cc --version`.
pub fn output_of(mut command: impl Iterator<Item = impl AsRef<OsStr>>) -> Option<String> {
    let output = Command::new(command.next()?).args(command).env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
