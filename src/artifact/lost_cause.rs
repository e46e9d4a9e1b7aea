//! Stops a build's other compilers once one has failed. make alone would wait for them, at times for minutes.

use std::env;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use wait_timeout::ChildExt;

/// Names the file that the first compiler to fail leaves behind.
pub(super) const VARIABLE: &str = "LLAMATRACK_FAILED";
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

pub(super) fn mark_in(root: &Path) -> PathBuf {
    root.join(".llamatrack-failed")
}

/// Says that the build cannot succeed.
pub(super) fn declare() -> io::Result<()> {
    env::var_os(VARIABLE).map_or(Ok(()), |mark| File::create(mark).map(drop))
}

/// Runs a compiler to its end. It is `None` if the build is lost before then.
pub(super) fn run_unless_lost(compiler: &mut Command) -> io::Result<Option<ExitStatus>> {
    let Some(mark) = env::var_os(VARIABLE).map(PathBuf::from) else { return compiler.status().map(Some) };
    let mut child = compiler.spawn()?;
    while !mark.exists() {
        if let Some(status) = child.wait_timeout(BETWEEN_LOOKS)? {
            return Ok(Some(status));
        }
    }
    // Its own children end with the build.
    child.kill()?;
    child.wait().map(|_| None)
}
