//! Copies of the folders of prebuilt programs. Runs are made in these, so that none can change a release.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::built::Artifact;
use super::pristine;
use crate::record::digest;
use crate::system::process::platform;

/// A folder may hold models too, or be the system's. Its smallest files are copied, and the rest are linked.
const MOST_BYTES: u64 = 256 << 20;
const MOST_ENTRIES: usize = 5000;
/// The copy that has gone unused for longest makes room for a further one.
const MOST_COPIES: usize = 8;

/// The size, date and mode of everything in a folder.
type Contents = BTreeMap<PathBuf, (u64, Option<SystemTime>, fs::Permissions)>;

/// The copies of one command.
pub(super) struct ReleaseCopies {
    scratch: PathBuf,
    /// Each copy with what it held when it was made. The one that was used last comes last.
    copies: VecDeque<(PathBuf, Contents)>,
}

/// The folder of a release's program.
fn folder_of(artifact: &Artifact) -> Option<&Path> {
    artifact.binary.as_deref().filter(|_| artifact.is_release)?.parent()
}

impl ReleaseCopies {
    pub fn new(scratch: &Path) -> Self {
        Self { scratch: scratch.to_owned(), copies: VecDeque::new() }
    }

    /// What stands for the parent of `folder`.
    fn home(&self, folder: &Path) -> PathBuf {
        self.scratch.join(format!("release-{:.12}", digest([folder.as_os_str().as_encoded_bytes()])))
    }

    fn copy_of(&self, folder: &Path) -> PathBuf {
        self.home(folder).join(folder.file_name().unwrap_or("root".as_ref()))
    }

    /// `artifact` with its paths in its copy. Anything but a release stays as it is.
    pub fn in_copy(&self, artifact: &Artifact) -> Artifact {
        let Some(folder) = folder_of(artifact) else { return artifact.clone() };
        let copy = self.copy_of(folder);
        let in_copy = |dir: &PathBuf| if dir == folder { copy.clone() } else { dir.clone() };
        Artifact {
            binary: artifact.binary.as_deref().and_then(Path::file_name).map(|name| copy.join(name)),
            library_dirs: artifact.library_dirs.iter().map(in_copy).collect(),
            root: copy.clone(),
            ..artifact.clone()
        }
    }

    /// Sees that a release has a copy which no run has touched, and returns the paths that one had changed.
    pub fn refresh(&mut self, artifact: &Artifact) -> Result<Vec<PathBuf>> {
        let Some(folder) = folder_of(artifact) else { return Ok(Vec::new()) };
        let home = self.home(folder);
        let mut changed = Vec::new();
        let known = self.copies.iter().position(|(known, _)| *known == home);
        if let Some((_, made)) = known.and_then(|index| self.copies.remove(index)) {
            let found = contents(&home);
            if found == made {
                self.copies.push_back((home, made));
                return Ok(changed);
            }
            let paths: BTreeSet<&PathBuf> = found.keys().chain(made.keys()).collect();
            changed.extend(paths.into_iter().filter(|path| found.get(*path) != made.get(*path)).cloned());
        }
        let mut copy = || {
            if self.copies.len() == MOST_COPIES
                && let Some((unused, _)) = self.copies.pop_front()
            {
                pristine::remove(&unused)?;
            }
            pristine::remove(&home)?;
            copy_folder(folder, &self.copy_of(folder))?;
            link_neighbours(folder, &home)
        };
        copy().with_context(|| format!("cannot copy {} into the cache, where it is run", folder.display()))?;
        self.copies.push_back((home.clone(), contents(&home)));
        Ok(changed)
    }
}

fn contents(home: &Path) -> Contents {
    let describe = |entry: walkdir::DirEntry| {
        let metadata = entry.path().symlink_metadata().ok()?;
        // A folder's own size and date change with any file that came and went.
        let (size, date) = if metadata.is_dir() { (0, None) } else { (metadata.len(), metadata.modified().ok()) };
        Some((entry.path().strip_prefix(home).ok()?.to_owned(), (size, date, metadata.permissions())))
    };
    WalkDir::new(home).into_iter().flatten().filter_map(describe).collect()
}

/// Copies what lies nearest to the top first, and links whatever is past the limits.
fn copy_folder(folder: &Path, copy: &Path) -> io::Result<()> {
    let (mut bytes, mut entries) = (0, 0);
    let mut folders = VecDeque::from([(folder.to_owned(), copy.to_owned())]);
    while let Some((folder, copy)) = folders.pop_front() {
        // The cache may lie in the folder, and so hold this very copy.
        let is_copied = entries == 0 || (entries < MOST_ENTRIES && !copy.starts_with(&folder));
        let Some(listing) = folder.read_dir().ok().filter(|_| is_copied) else {
            link(&folder, &copy)?;
            continue;
        };
        fs::create_dir_all(&copy)?;
        let mut children: Vec<_> =
            listing.flatten().filter_map(|child| Some((child.metadata().ok()?, child))).collect();
        children.sort_by_key(|(metadata, _)| metadata.len());
        for (metadata, child) in children {
            let (source, target) = (child.path(), copy.join(child.file_name()));
            entries += 1;
            if metadata.is_dir() {
                folders.push_back((source, target));
            } else if metadata.is_file() && bytes + metadata.len() <= MOST_BYTES && fs::File::open(&source).is_ok() {
                bytes += fs::copy(&source, &target)?;
                platform::set_modified(&target, metadata.modified()?)?;
            } else {
                // A link to a neighbour, as libraries have, must lead to the neighbour's copy.
                let neighbour = fs::read_link(&source).ok().filter(|to| to.file_name() == Some(to.as_os_str()));
                link(&neighbour.filter(|_| cfg!(unix)).unwrap_or(source), &target)?;
            }
        }
    }
    Ok(())
}

/// A program finds its libraries by a path such as `../lib`.
fn link_neighbours(folder: &Path, home: &Path) -> io::Result<()> {
    let neighbours = folder.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
    let mut others = neighbours.filter(|neighbour| cfg!(unix) && neighbour.path() != folder).take(MOST_ENTRIES);
    others.try_for_each(|neighbour| link(&neighbour.path(), &home.join(neighbour.file_name())))
}

/// Windows lets only some users make symbolic links, and has no other kind for a folder.
fn link(source: &Path, target: &Path) -> io::Result<()> {
    if cfg!(unix) {
        platform::symlink(source, target)
    } else if source.is_file() {
        super::release::link_or_copy(source, target)
    } else {
        Ok(())
    }
}
