//! Writes files safely.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

#[cfg(unix)]
use super::unix::with_mode;
#[cfg(windows)]
use super::windows::with_mode;

/// How the name of a file that `replace_file` has not finished begins.
pub const PARTIAL_PREFIX: &str = ".partial-";

/// The file must not exist yet, so this never writes through a symbolic link.
fn create_new(path: &Path, executable: bool) -> io::Result<File> {
    with_mode(File::options().write(true).create_new(true), executable).open(path)
}

pub fn write_new(path: &Path, bytes: &[u8], executable: bool) -> io::Result<()> {
    create_new(path, executable)?.write_all(bytes)
}

/// Writes `path` under a temporary name and renames it, so that nobody sees half a file.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(dir, |path| create_new(path, false))?;
    let mut buffered = io::BufWriter::with_capacity(1 << 16, file.as_file());
    write(&mut buffered)?;
    buffered.into_inner().map_err(io::IntoInnerError::into_error)?.sync_data()?;
    file.persist(path)?;
    Ok(())
}
