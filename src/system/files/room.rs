//! Sees that a large file will fit before it is written.

use std::path::Path;

use anyhow::{Result, bail};
use bytesize::ByteSize;

/// What is left for results and logs, and for the rest of the system.
const RESERVE: u64 = 64 << 20;

/// Refuses to add `bytes` at `path` if that would fill its disk.
pub fn require_room(path: &Path, bytes: u64) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match fs4::statvfs(folder) {
        // Some network file systems give no size at all.
        Ok(disk) if disk.total_space() > 0 && bytes.saturating_add(RESERVE) > disk.available_space() => bail!(
            "{} are needed in {}, which has {} free\nhint: make room there, or choose a folder on another disk",
            ByteSize(bytes.saturating_add(RESERVE)),
            folder.display(),
            ByteSize(disk.available_space())
        ),
        // If the folder cannot be asked, writing in it says why.
        _ => Ok(()),
    }
}
