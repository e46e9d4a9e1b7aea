//! Gives an export a `.git` of its own, so that a build can ask git for its version.
//!
//! It borrows the objects of the user's repository. Whatever git writes goes to the export.

use std::fs;
use std::path::Path;

use anyhow::Result;
use git2::{Index, IndexEntry, Oid, Repository};

use super::snapshot::SUBMODULE;

/// Makes `folder` a checkout of `commit`, but for its files. `submodules` have their paths from `folder`.
pub(super) fn write(lender: &Repository, commit: Oid, submodules: &[(&Path, Oid)], folder: &Path) -> Result<()> {
    let git_dir = folder.join(".git");
    fs::create_dir_all(git_dir.join("objects/info"))?;
    fs::create_dir_all(git_dir.join("refs"))?;
    let objects = dunce::canonicalize(lender.commondir().join("objects"))?;
    fs::write(git_dir.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
    fs::write(git_dir.join("HEAD"), format!("{commit}\n"))?;
    if lender.is_shallow() {
        fs::copy(lender.commondir().join("shallow"), git_dir.join("shallow"))?;
    }
    let mut tags = Vec::new();
    for tag in lender.references_glob("refs/tags/*")?.flatten() {
        if let Some(target) = tag.target() {
            tags.extend([format!("{target} ").as_bytes(), tag.name_bytes(), b"\n"].concat());
        }
    }
    fs::write(git_dir.join("packed-refs"), tags)?;

    let mut index = Index::open(&git_dir.join("index"))?;
    index.read_tree(&lender.find_commit(commit)?.tree()?)?;
    // `git submodule update` must not take back a submodule that was moved on purpose.
    for (path, id) in submodules {
        if let Some(recorded) = index.get_path(path, 0).filter(|entry| entry.mode == SUBMODULE as u32) {
            index.add(&IndexEntry { id: *id, ..recorded })?;
        }
    }
    Ok(index.write()?)
}
