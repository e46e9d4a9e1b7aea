//! Keeps a copy of a built tree, and puts back whatever runs do to the tree.
//!
//! Runs cannot be given the copy instead: a build has its own path baked in.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use crate::system::process::platform;

/// The folder of a cache entry in which the build is made and run.
pub(super) const TREE: &str = "tree";
const COPY: &str = "pristine";
/// Written whenever the tree is known to equal the copy. It may hold the tree's [`survey`].
const CHECKED: &str = "checked";

/// Copies the entry's tree, with its times and modes.
pub(super) fn keep(entry: &Path) -> io::Result<()> {
    Mirror { checked: None, changed: Vec::new() }.update(&entry.join(TREE), &entry.join(COPY))?;
    mark_checked(entry)?;
    store_survey(entry)
}

pub(super) fn is_kept(entry: &Path) -> bool {
    entry.join(COPY).is_dir()
}

/// Makes the entry's tree equal to its copy again, and returns the paths in it that differed.
pub(super) fn restore(entry: &Path) -> io::Result<Vec<PathBuf>> {
    // A look at the tree alone costs a fraction of holding it against the copy.
    let surveyed = fs::read_to_string(entry.join(CHECKED)).unwrap_or_default();
    if !surveyed.is_empty() && survey(entry) == Some(surveyed) {
        return Ok(Vec::new());
    }
    let tree = entry.join(TREE);
    let mut mirror = Mirror { checked: entry.join(CHECKED).metadata().ok(), changed: Vec::new() };
    mirror.update(&entry.join(COPY), &tree)?;
    mark_checked(entry)?;
    // A program that has changed the tree will do so again.
    if mirror.changed.is_empty() {
        store_survey(entry)?;
    }
    Ok(mirror.changed.iter().filter_map(|path| path.strip_prefix(&tree).ok()).map(Path::to_owned).collect())
}

/// The mark's time comes from the file system's clock, which on a cluster is not ours.
fn mark_checked(entry: &Path) -> io::Result<()> {
    fs::write(entry.join(CHECKED), "")
}

fn store_survey(entry: &Path) -> io::Result<()> {
    fs::write(entry.join(CHECKED), survey(entry).unwrap_or_default())
}

/// A digest of the names, sizes and dates in the entry's tree, unless one may have changed since it was checked.
fn survey(entry: &Path) -> Option<String> {
    let checked = platform::change_time(&entry.join(CHECKED).metadata().ok()?);
    let mut hasher = DefaultHasher::new();
    let mut add = |name: OsString, found: &Metadata| {
        (name, found.len(), found.modified().ok()?, found.permissions().readonly()).hash(&mut hasher);
        (platform::change_time(found) < checked).then_some(())
    };
    add(TREE.into(), &entry.join(TREE).symlink_metadata().ok()?)?;
    let mut folders = vec![entry.join(TREE)];
    while let Some(folder) = folders.pop() {
        for file in fs::read_dir(folder).ok()? {
            let file = file.ok()?;
            let found = file.metadata().ok()?;
            add(file.file_name(), &found)?;
            folders.extend(found.is_dir().then(|| file.path()));
        }
    }
    Some(hasher.finish().to_string())
}

/// Removes a file or a folder, even one with read-only folders in it. It need not exist.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    platform::make_writable(path)?;
    for name in names_in(path)? {
        remove(&path.join(name))?;
    }
    fs::remove_dir(path)
}

/// Makes one folder equal to another, touching only what differs.
struct Mirror {
    /// A file that has not changed since this one was written need not be read.
    checked: Option<Metadata>,
    changed: Vec<PathBuf>,
}

impl Mirror {
    fn update(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        let wanted = source.symlink_metadata()?;
        if let Ok(found) = target.symlink_metadata()
            && found.file_type() == wanted.file_type()
        {
            if wanted.is_dir() {
                return self.update_folder(source, target, &wanted);
            }
            if self.is_same(source, &wanted, target, &found)? {
                return Ok(());
            }
        }
        self.clear(target)?;
        if wanted.is_dir() {
            fs::create_dir(target)?;
            self.update_folder(source, target, &wanted)?;
        } else if wanted.is_symlink() {
            platform::symlink(&fs::read_link(source)?, target)?;
        } else if wanted.is_file() {
            fs::copy(source, target)?;
            platform::set_modified(target, wanted.modified()?)?;
        }
        Ok(())
    }

    fn update_folder(&mut self, source: &Path, target: &Path, wanted: &Metadata) -> io::Result<()> {
        if target.metadata()?.permissions() != wanted.permissions() {
            platform::make_writable(target)?;
        }
        let names = names_in(source)?;
        for added in names_in(target)?.difference(&names) {
            self.clear(&target.join(added))?;
        }
        for name in &names {
            self.update(&source.join(name), &target.join(name))?;
        }
        let found = target.metadata()?;
        if found.modified()? != wanted.modified()? {
            platform::set_modified(target, wanted.modified()?)?;
        }
        if found.permissions() != wanted.permissions() {
            fs::set_permissions(target, wanted.permissions())?;
        }
        Ok(())
    }

    /// Removes whatever is at `target`, and counts it as changed.
    fn clear(&mut self, target: &Path) -> io::Result<()> {
        self.changed.push(target.to_owned());
        if let Some(folder) = target.parent() {
            platform::make_writable(folder)?;
        }
        remove(target)
    }

    fn is_same(&self, source: &Path, wanted: &Metadata, target: &Path, found: &Metadata) -> io::Result<bool> {
        if wanted.is_symlink() {
            return Ok(fs::read_link(source)? == fs::read_link(target)?);
        }
        if found.len() != wanted.len()
            || found.permissions() != wanted.permissions()
            || found.modified()? != wanted.modified()?
        {
            return Ok(false);
        }
        // Size and date can stay the same, as after `cp -p` or within one tick of a coarse clock.
        let is_untouched =
            self.checked.as_ref().is_some_and(|checked| platform::change_time(found) < platform::change_time(checked));
        Ok(is_untouched || have_same_bytes(source, target)?)
    }
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// git's hash reads a file in pieces, so a huge one takes no memory.
fn have_same_bytes(first: &Path, second: &Path) -> io::Result<bool> {
    let hash = |path| git2::Oid::hash_file(git2::ObjectType::Blob, path).map_err(io::Error::other);
    Ok(hash(first)? == hash(second)?)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_a_surveyed_tree_is_put_back() {
        let changes: [fn(&Path) -> io::Result<()>; 4] = [
            |file| fs::remove_file(file),
            |file| fs::write(file.with_file_name("added"), ""),
            |file| fs::rename(file.parent().unwrap(), file.parent().unwrap().with_file_name("moved")),
            |file| {
                let date = file.metadata()?.modified()?;
                fs::write(file, "new")?;
                platform::set_modified(file, date)
            },
        ];
        for change in changes {
            let folder = tempfile::tempdir().unwrap();
            let (entry, file) = (folder.path(), folder.path().join(TREE).join("a/b/file"));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, "old").unwrap();
            // The file system's clock must have ticked.
            std::thread::sleep(std::time::Duration::from_millis(30));
            keep(entry).unwrap();
            assert_eq!(survey(entry), Some(fs::read_to_string(entry.join(CHECKED)).unwrap()));

            change(&file).unwrap();
            assert!(!restore(entry).unwrap().is_empty());
            assert_eq!(fs::read_to_string(&file).unwrap(), "old");
            assert!(restore(entry).unwrap().is_empty());
        }
    }
}
