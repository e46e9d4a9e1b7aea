//! Takes keys out of the journals and logs of formats 1 and 2, whose writers left them in.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::folder::{JOURNAL, LOGS};
use super::journal;
use super::line::Line;
use crate::record::secrets;
use crate::system::process::platform::replace_file;

/// It lists the old journal files that have been gone through, so that the logs are read only once.
const DONE: &str = ".keys-removed";
/// Those writers kept their command line in the first, and shared a lock on the second while they were at work.
const ACTIVITY: &str = ".activity.json";
const LOCK: &str = ".activity.lock";

/// The journal files of the results folder `dir` that may hold keys.
pub fn old_journals(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_old = |path: &PathBuf| {
        let first = File::open(path).ok().and_then(|file| BufReader::new(file).lines().next()?.ok());
        let first = first.and_then(|line| serde_json::from_str(line.trim_start_matches('\u{feff}')).ok());
        matches!(first, Some(Line::LlamatrackJournal(..=2)))
    };
    Ok(journal::files(&dir.join(JOURNAL), None)?.into_iter().filter(is_old).collect())
}

/// Masks the keys in `dir`, whose journal has been read and so has made them known. It says whether a file changed.
pub fn remove(dir: &Path) -> Result<bool> {
    let mut files = old_journals(dir)?;
    let names =
        String::from_iter(files.iter().map(|path| format!("{}\n", path.file_name().unwrap_or_default().display())));
    if names == fs::read_to_string(dir.join(DONE)).unwrap_or_default() {
        return Ok(false);
    }
    // An older llamatrack that is at work would lose what it adds meanwhile.
    let lock = File::options().write(true).open(dir.join(LOCK));
    if lock.as_ref().is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock))) {
        return Ok(false);
    }
    files.push(dir.join(ACTIVITY));
    files.extend(fs::read_dir(dir.join(LOGS)).into_iter().flatten().flatten().map(|entry| entry.path()));
    let mut has_changed = false;
    for path in files.iter().filter(|path| path.is_file()) {
        let old = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let new = masked(path, &old);
        if new != old {
            replace_file(path, |out| Ok(out.write_all(&new)?))
                .with_context(|| format!("cannot take the keys out of {}", path.display()))?;
            has_changed = true;
        }
    }
    fs::write(dir.join(DONE), names)?;
    Ok(has_changed)
}

/// The `bytes` of the journal file or log at `path`. A line without a key stays as it is, even if it is torn.
pub fn masked(path: &Path, bytes: &[u8]) -> Vec<u8> {
    let is_journal = path.extension().is_some_and(|extension| extension == "jsonl");
    let line = |line: &[u8]| {
        let text = String::from_utf8_lossy(line);
        let hidden = if is_journal { secrets::hide_in_old_line(&text) } else { secrets::hide(&text).into_owned() };
        if hidden == text { line.to_vec() } else { hidden.into_bytes() }
    };
    Vec::from_iter(bytes.split(|byte| *byte == b'\n').map(line)).join(&b'\n')
}
