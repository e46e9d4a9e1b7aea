//! Gives files the same kind of pages in memory, however each was written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use crate::system::process::Cancel;

const PIECE_BYTES: usize = 1 << 16;

/// Has Linux forget the file and read it again. One that was written in large pieces lies in huge pages until then,
/// and a program that maps it is quicker for that.
pub fn read_afresh(path: &Path, cancel: &Cancel) -> Result<()> {
    let read = || {
        let mut file = File::open(path)?;
        #[cfg(target_os = "linux")]
        {
            // Pages that are not on the disk yet would stay. A file system that cannot be written has none.
            let _ = file.sync_data();
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        }
        let mut piece = vec![0; PIECE_BYTES];
        while !cancel.is_cancelled() && file.read(&mut piece)? > 0 {}
        std::io::Result::Ok(())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn bytes_from_disk() -> u64 {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
    }

    #[test]
    fn a_file_that_was_just_written_comes_from_the_disk_again() {
        // The folder for temporary files may have no disk behind it.
        let folder = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let (path, mut bytes) = (folder.path().join("model"), vec![0; 4 << 20]);
        fastrand::fill(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();
        let before = bytes_from_disk();
        read_afresh(&path, &Cancel::default()).unwrap();
        assert!(bytes_from_disk() - before >= 4 << 20);
    }
}
