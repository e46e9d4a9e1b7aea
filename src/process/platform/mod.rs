//! Everything that depends on the operating system.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

pub const IS_LINUX: bool = cfg!(target_os = "linux");
/// How the name of a file that `replace_file` has not finished begins.
pub const PARTIAL_PREFIX: &str = ".partial-";

/// The CPU time of all children that this process has reaped, in Linux's hundredths of a second.
pub fn cpu_of_children() -> Option<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok().filter(|_| IS_LINUX)?;
    // `cutime` and `cstime` are fields 16 and 17, and the name before field 3 may hold spaces.
    let ticks: Option<u64> =
        stat.rsplit_once(") ")?.1.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().ok()).sum();
    Some(Duration::from_millis(10 * ticks?))
}

/// Every process of the machine, where they can be listed without reading each one.
pub fn process_ids() -> Option<HashSet<u32>> {
    let entries = std::fs::read_dir("/proc").ok().filter(|_| IS_LINUX)?;
    Some(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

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
