//! Joins results folders by copying their files. A journal file only grows, so the longer copy wins.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::folder::{JOURNAL, LOGS, Store};
use super::old_keys;
use crate::record::digest;
use crate::system::process::platform::replace_file;

impl Store {
    pub fn is_at(dir: &Path) -> bool {
        dir.join(JOURNAL).is_dir()
    }

    /// Takes in all that `source` holds and this folder lacks.
    pub fn merge(&mut self, source: &Path) -> Result<()> {
        if !Self::is_at(source) {
            bail!(
                "{} is no results folder: it has no {JOURNAL}\nhint: name the folders that were given as --out",
                source.display()
            );
        }
        // A journal that is too new must not get in, or this folder could no longer be read.
        Self::open(source)?;
        self.make_folders()?;
        self.remove_old_keys()?;
        let old_journals = old_keys::old_journals(source)?;
        for folder in [LOGS, JOURNAL] {
            for file in
                fs::read_dir(source.join(folder)).into_iter().flatten().flatten().filter(|file| file.path().is_file())
            {
                let copy = self.dir().join(folder).join(file.file_name());
                let may_hold_keys = old_journals.contains(&file.path()) || (folder == LOGS && !old_journals.is_empty());
                copy_if_longer(&file.path(), &copy, may_hold_keys)
                    .with_context(|| format!("cannot copy {} to {}", file.path().display(), copy.display()))?;
            }
        }
        self.refresh()
    }
}

fn copy_if_longer(source: &Path, copy: &Path, may_hold_keys: bool) -> Result<()> {
    let (new, old) = (fs::read(source)?, if copy.exists() { fs::read(copy)? } else { Vec::new() });
    let new = if may_hold_keys { old_keys::masked(source, &new) } else { new };
    if old.starts_with(&new) {
        return Ok(());
    }
    // One of the two has been edited, and neither may be lost.
    let beside =
        || copy.with_file_name(format!("{:.8}-{}", digest([&new]), copy.file_name().unwrap_or_default().display()));
    replace_file(&if new.starts_with(&old) { copy.to_owned() } else { beside() }, |out| Ok(out.write_all(&new)?))
}
