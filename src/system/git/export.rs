//! Lists a snapshot's files, with those of its submodules, and writes them to a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail};
use git2::{ObjectType, Oid, Repository};

use super::git_dir;
use super::repo::Repo;
use super::snapshot::{Content, EXECUTABLE, Entry, LINK, SUBMODULE, Snapshot, identity};
use super::submodule::{self, MissingSubmodule};
use crate::record::digest;
use crate::system::process::platform::{self, path_from_bytes};

/// The files that an export will hold. Its digest and its export come from this one list, so they agree.
pub struct Listing<'a> {
    top: &'a Repository,
    submodules: Vec<Repository>,
    /// The path and the commit of the top repository, and then of each of `submodules`.
    checkouts: Vec<(PathBuf, Oid)>,
    files: BTreeMap<PathBuf, Listed>,
}

/// An entry, and the repository that has its bytes.
struct Listed {
    entry: Entry,
    /// An index into `submodules`, or `None` for the top repository.
    owner: Option<usize>,
}

impl Repo {
    /// Lists the `wanted` files. A submodule gives those of its recorded commit, where the clone has that.
    pub fn list(&self, snapshot: &Snapshot, wanted: impl Fn(&Path) -> bool) -> Result<Listing<'_>> {
        let checkouts = vec![(PathBuf::new(), snapshot.commit)];
        let mut listing = Listing { top: &self.inner, submodules: Vec::new(), checkouts, files: BTreeMap::new() };
        let is_wanted_unedited = |path: &Path| wanted(path) && !snapshot.edits.contains_key(path);
        listing.add_tree(None, snapshot.tree, Path::new(""), &is_wanted_unedited)?;
        for (path, edit) in &snapshot.edits {
            if let Some(entry) = edit
                && wanted(path)
            {
                listing.add(path.clone(), Listed { entry: entry.clone(), owner: None }, &is_wanted_unedited)?;
            }
        }
        Ok(listing)
    }
}

impl Listing<'_> {
    fn repository(&self, owner: Option<usize>) -> &Repository {
        owner.map_or(self.top, |index| &self.submodules[index])
    }

    fn add_tree(&mut self, owner: Option<usize>, tree: Oid, at: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<()> {
        for (path, entry) in entries_of(self.repository(owner), tree, at)? {
            if wanted(&path) {
                self.add(path, Listed { entry, owner }, wanted)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, listed: Listed, wanted: &dyn Fn(&Path) -> bool) -> Result<()> {
        if listed.entry.mode == SUBMODULE
            && let Some(repository) = submodule::find(self.top, &self.submodules, &path, listed.entry.id)
        {
            let tree = repository.find_commit(listed.entry.id)?.tree_id();
            self.submodules.push(repository);
            self.checkouts.push((path.clone(), listed.entry.id));
            let added = self.add_tree(Some(self.submodules.len() - 1), tree, &path, wanted);
            return added.with_context(|| format!("cannot read the submodule {}", path.display()));
        }
        self.files.insert(path, listed);
        Ok(())
    }

    /// A digest of what `export` writes.
    pub fn digest(&self) -> String {
        digest(self.files.iter().flat_map(|(path, listed)| identity(path, Some(&listed.entry))))
    }

    /// The commits that git names after `export_git_dirs`.
    pub fn commits(&self) -> impl Iterator<Item = String> {
        self.checkouts.iter().map(|(_, commit)| commit.to_string())
    }

    /// Gives `root` and each submodule a `.git`. It goes before `export`, so that no path can lead through a link.
    pub fn export_git_dirs(&self, root: &Path) -> Result<()> {
        for (repository, (path, commit)) in [self.top].into_iter().chain(&self.submodules).zip(&self.checkouts) {
            let others = self.checkouts.iter().filter(|(other, _)| other != path);
            let inside = Vec::from_iter(others.filter_map(|(other, id)| Some((other.strip_prefix(path).ok()?, *id))));
            git_dir::write(repository, *commit, &inside, &root.join(path))?;
        }
        Ok(())
    }

    /// The bytes of a listed file, unless it is too large to have been held.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let Listed { entry, owner } = self.files.get(path)?;
        if matches!(entry.content, Content::OnDisk(_)) {
            return None;
        }
        entry.read(self.repository(*owner)).ok()?
    }

    /// The submodules that `export` leaves as empty folders.
    pub fn missing_submodules(&self) -> Vec<MissingSubmodule> {
        let missing = self.files.iter().filter(|(_, listed)| listed.entry.mode == SUBMODULE);
        missing.map(|(path, _)| MissingSubmodule::new(self.top, path)).collect()
    }

    /// Writes the files under `root`, and returns a line for each that could not be had.
    pub fn export(&self, root: &Path) -> Result<Vec<String>> {
        // All folders first and links last, so that no path can lead through a link.
        fs::create_dir_all(root)?;
        for folder in self.files.keys().filter_map(|path| path.parent()) {
            fs::create_dir_all(root.join(folder))?;
        }
        let mut files = Vec::from_iter(&self.files);
        files.sort_by_key(|(_, listed)| listed.entry.mode == LINK);
        let mut absent = Vec::new();
        for (path, Listed { entry, owner }) in files {
            let file = root.join(path);
            if entry.mode == SUBMODULE {
                fs::create_dir_all(file)?;
                absent.push(format!("{} is a submodule, exported as an empty folder", path.display()));
            } else if let Content::OnDisk(source) = &entry.content {
                fs::copy(source, &file).with_context(|| format!("cannot copy {}", source.display()))?;
                entry.ensure_unchanged(source, Oid::hash_file(ObjectType::Blob, &file)?)?;
            } else {
                match entry.read(self.repository(*owner))? {
                    Some(target) if entry.mode == LINK => platform::symlink(path_from_bytes(&target), file)?,
                    Some(bytes) => platform::write_new(&file, &bytes, entry.mode == EXECUTABLE)?,
                    None if owner.is_some() => bail!(
                        "{} is missing from its submodule's clone\nhint: clone the submodule again without --filter",
                        path.display()
                    ),
                    None => absent.push(format!("{} is missing from the clone", path.display())),
                }
            }
        }
        Ok(absent)
    }
}

/// All that is in a tree and its folders, with paths that start with `prefix`.
fn entries_of(repository: &Repository, tree: Oid, prefix: &Path) -> Result<Vec<(PathBuf, Entry)>> {
    let mut entries = Vec::new();
    let mut pending = vec![(prefix.to_owned(), tree)];
    while let Some((folder, id)) = pending.pop() {
        for entry in &repository.find_tree(id)? {
            let name = path_from_bytes(entry.name_bytes());
            if !name.components().eq([Component::Normal(name.as_os_str())]) {
                bail!("tree {id} has a file named {name:?}, which git forbids; check the clone with `git fsck`");
            }
            if entry.kind() == Some(ObjectType::Tree) {
                pending.push((folder.join(name), entry.id()));
            } else {
                entries.push((folder.join(name), Entry::in_git(entry.id(), entry.filemode())));
            }
        }
    }
    Ok(entries)
}
