//! Keeps hold of the journal files of other commands, to put them back if they are deleted under this one.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::journal;

/// A process may have few files open, so those beyond this many are held in memory.
const MOST_OPEN_FILES: usize = 64;

/// The content of each journal file that has been seen, by its path.
#[derive(Default)]
pub struct Backup {
    files: HashMap<PathBuf, Content>,
}

/// The bytes of one file, in a form that outlives its name.
enum Content {
    Open(File),
    InMemory(Vec<u8>),
}

impl Content {
    fn length(&self) -> io::Result<u64> {
        match self {
            Self::Open(file) => Ok(file.metadata()?.len()),
            Self::InMemory(bytes) => Ok(bytes.len() as u64),
        }
    }
}

pub fn copy_whole(mut file: &File, out: &mut dyn Write) -> io::Result<()> {
    file.rewind()?;
    io::copy(&mut file, out)?;
    Ok(())
}

impl Backup {
    /// Takes hold of the files in `folder` that are new or have grown, apart from this command's `own`.
    pub fn update(&mut self, folder: &Path, own: Option<&Path>) -> Result<()> {
        let mut wanted = Vec::new();
        for path in journal::files(folder, own)? {
            let Ok(metadata) = fs::metadata(&path) else { continue };
            let held = self.files.get(&path).map(Content::length).transpose()?;
            if held.is_none_or(|held| held < metadata.len()) {
                wanted.push((metadata.len(), path));
            }
        }
        // The largest files get the handles, which cost no memory.
        wanted.sort();
        for (_, path) in wanted.into_iter().rev() {
            let was_open = matches!(self.files.get(&path), Some(Content::Open(_)));
            let content = if was_open || self.files.len() < MOST_OPEN_FILES {
                File::open(&path).map(Content::Open)
            } else {
                fs::read(&path).map(Content::InMemory)
            };
            // A file that cannot be read is for the journal's reader to report.
            if let Ok(content) = content {
                self.files.insert(path, content);
            }
        }
        Ok(())
    }

    /// Writes the files that are gone into `folder` again, and says whether there were any.
    pub fn restore(&self, folder: &Path) -> Result<bool> {
        let mut any_was_gone = false;
        for (path, content) in &self.files {
            if path.exists() {
                continue;
            }
            any_was_gone = true;
            let mut copy = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
            match content {
                Content::Open(file) => copy_whole(file, &mut copy)?,
                Content::InMemory(bytes) => copy.write_all(bytes)?,
            }
            copy.as_file().sync_data()?;
            // The file's writer may be alive and quicker, and its copy is the whole one.
            if let Err(failure) = copy.persist_noclobber(path)
                && failure.error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(failure.error.into());
            }
        }
        Ok(any_was_gone)
    }
}
