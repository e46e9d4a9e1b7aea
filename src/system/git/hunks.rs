//! Cuts the difference between two snapshots into hunks, and applies any choice of them to the older one.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::build::TreeUpdateBuilder;
use git2::{DiffFormat, DiffOptions, FileMode, ObjectType, Odb, Oid, Patch, Repository, Tree};

use super::patch::function_named_in;
use super::repo::Repo;
use super::snapshot::{Content, EXECUTABLE, Entry, FILE, LINK, SUBMODULE, Snapshot};
use crate::record::{Pair, Side};

/// One hunk as `git diff` shows it. A file that is added, removed or no text is one hunk.
pub struct Hunk {
    /// An index into the diff's files.
    pub file: usize,
    /// Its first changed line, in the newer file.
    pub line: u32,
    pub function: Option<String>,
    /// The lines that it removes, and those that it adds.
    pub changed: Pair<String>,
    /// The lines of each side that it spans, counted from 0. It has none if it is the whole file.
    span: Option<Pair<Range<usize>>>,
}

/// One path that differs.
pub struct ChangedFile {
    pub path: PathBuf,
    /// Empty where a side has no such file.
    pub bytes: Pair<Vec<u8>>,
    entries: Pair<Option<Entry>>,
}

impl ChangedFile {
    pub fn is_on_both_sides(&self) -> bool {
        self.entries.older.is_some() && self.entries.newer.is_some()
    }
}

/// A diff whose hunks can be applied one by one.
pub struct SplitDiff {
    base: Snapshot,
    pub files: Vec<ChangedFile>,
    /// In the order of their files and lines.
    pub hunks: Vec<Hunk>,
}

impl Repo {
    /// The entry at `path`, unless that is a folder.
    fn file_entry(&self, snapshot: &Snapshot, path: &Path) -> Option<Entry> {
        self.entry(snapshot, path).filter(|entry| entry.mode != i32::from(FileMode::Tree))
    }

    pub fn changed_paths(&self, snapshots: Pair<&Snapshot>) -> Result<Vec<PathBuf>> {
        let (older, newer) = (self.inner.find_tree(snapshots.older.tree)?, self.inner.find_tree(snapshots.newer.tree)?);
        let diff = self.inner.diff_tree_to_tree(Some(&older), Some(&newer), None)?;
        let mut paths =
            BTreeSet::from_iter(diff.deltas().filter_map(|delta| delta.new_file().path().map(Path::to_owned)));
        paths.extend(snapshots.older.edits.keys().chain(snapshots.newer.edits.keys()).cloned());
        paths.retain(|path| {
            let entries = snapshots.map(|side| self.file_entry(side, path).map(|entry| (entry.id, entry.mode)));
            entries.older != entries.newer
        });
        Ok(Vec::from_iter(paths))
    }

    /// The hunks by which `snapshots` differ at `paths`, and at the paths that are in the way of those.
    pub fn split(&self, snapshots: Pair<&Snapshot>, paths: Vec<PathBuf>) -> Result<SplitDiff> {
        let mut changed = self.changed_paths(snapshots)?;
        changed.retain(|changed| paths.iter().any(|path| are_nested(changed, path)));
        let mut diff = SplitDiff { base: snapshots.older.clone(), files: Vec::new(), hunks: Vec::new() };
        for path in changed {
            let entries = snapshots.map(|side| self.file_entry(side, &path));
            let mut bytes: Pair<Vec<u8>> = Pair::default();
            for side in Side::BOTH {
                if let Some(entry) = entries[side].as_ref().filter(|entry| entry.mode != SUBMODULE) {
                    let lacking = || format!("the clone lacks a version of {}", path.display());
                    bytes[side] = entry.read(&self.inner)?.with_context(lacking)?;
                }
            }
            let file = ChangedFile { path, bytes, entries };
            diff.hunks.extend(hunks_of(&file, diff.files.len())?);
            diff.files.push(file);
        }
        Ok(diff)
    }
}

/// A file and a folder cannot have one name, so no tree has files at both of two such paths.
fn are_nested(first: &Path, second: &Path) -> bool {
    first.starts_with(second) || second.starts_with(first)
}

fn hunks_of(file: &ChangedFile, index: usize) -> Result<Vec<Hunk>> {
    let is_plain = |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| [FILE, EXECUTABLE].contains(&entry.mode));
    let mut hunks = Vec::new();
    if is_plain(&file.entries.older) && is_plain(&file.entries.newer) {
        let patch = Patch::from_buffers(&file.bytes.older, None, &file.bytes.newer, None, None)?;
        let newer_text = String::from_utf8_lossy(&file.bytes.newer);
        let newer_lines = Vec::from_iter(newer_text.lines());
        for number in 0..patch.num_hunks() {
            let (hunk, length) = patch.hunk(number)?;
            let mut changed: Pair<String> = Pair::default();
            let mut line = hunk.new_start().max(1);
            for place in 0..length {
                let diff_line = patch.line_in_hunk(number, place)?;
                match diff_line.origin() {
                    '-' => changed.older += &String::from_utf8_lossy(diff_line.content()),
                    '+' => changed.newer += &String::from_utf8_lossy(diff_line.content()),
                    ' ' if changed == Pair::default() => line += 1,
                    _ => {}
                }
            }
            let span = Pair {
                older: span(hunk.old_start(), hunk.old_lines()),
                newer: span(hunk.new_start(), hunk.new_lines()),
            };
            let function = function_around(&newer_lines, line);
            hunks.push(Hunk { file: index, line, function, changed, span: Some(span) });
        }
    }
    if hunks.is_empty() {
        let changed = file.bytes.as_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        hunks.push(Hunk { file: index, line: 1, function: None, changed, span: None });
    }
    Ok(hunks)
}

/// The function that the line with this `number` lies in, by the last line up to it that is not indented.
/// git names the one before the hunk's context, which may be another.
fn function_around(lines: &[&str], number: u32) -> Option<String> {
    let is_outermost = |line: &&&str| line.starts_with(|c: char| c.is_alphabetic() || "_}".contains(c));
    function_named_in(lines.iter().take(number as usize).rfind(is_outermost)?)
}

/// git counts lines from 1, but names the line before an empty span.
fn span(start: u32, lines: u32) -> Range<usize> {
    let start = if lines == 0 { start } else { start - 1 } as usize;
    start..start + lines as usize
}

/// One file with some of its hunks applied.
struct Applied<'a> {
    file: &'a ChangedFile,
    bytes: Vec<u8>,
}

impl SplitDiff {
    /// The `chosen` hunks, and those that remove the files in their way, as where a file becomes a folder.
    pub fn with_room(&self, chosen: &BTreeSet<usize>) -> BTreeSet<usize> {
        let file = |hunk: &usize| &self.files[self.hunks[*hunk].file];
        let added = Vec::from_iter(chosen.iter().map(file).filter(|file| file.entries.older.is_none()));
        let is_in_the_way = |hunk: &usize| {
            file(hunk).entries.newer.is_none() && added.iter().any(|added| are_nested(&added.path, &file(hunk).path))
        };
        (0..self.hunks.len()).filter(|hunk| chosen.contains(hunk) || is_in_the_way(hunk)).collect()
    }

    fn applied(&self, chosen: &BTreeSet<usize>) -> Vec<Applied<'_>> {
        let hunks = Vec::from_iter(self.with_room(chosen).iter().map(|index| &self.hunks[*index]));
        let apply = |hunks: &[&Hunk]| {
            let file = &self.files[hunks[0].file];
            let lines = file.bytes.as_ref().map(|bytes| Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n')));
            let mut result = lines.older.clone();
            for hunk in hunks.iter().rev() {
                match &hunk.span {
                    Some(span) => {
                        _ = result.splice(span.older.clone(), lines.newer[span.newer.clone()].iter().copied())
                    }
                    None => result.clone_from(&lines.newer),
                }
            }
            Applied { file, bytes: result.concat() }
        };
        hunks.chunk_by(|a, b| a.file == b.file).map(apply).collect()
    }

    /// The older snapshot with the `chosen` hunks.
    pub fn snapshot(&self, chosen: &BTreeSet<usize>) -> Result<Snapshot> {
        let mut snapshot = self.base.clone();
        for Applied { file, bytes } in self.applied(chosen) {
            let mut entry = file.entries.newer.clone();
            if let Some(entry) = &mut entry
                && bytes != file.bytes.newer
            {
                entry.id = Oid::hash_object(ObjectType::Blob, &bytes)?;
                entry.content = Content::InMemory(bytes.into());
            }
            snapshot.edit(&file.path, entry);
        }
        Ok(snapshot)
    }

    /// The `chosen` hunks as a patch for `git apply`. It is made in a repository in memory, not in the user's.
    pub fn patch(&self, chosen: &BTreeSet<usize>) -> Result<Vec<u8>> {
        let objects = Odb::new()?;
        objects.add_new_mempack_backend(1)?;
        let scratch = Repository::from_odb(objects)?;
        let applied = self.applied(chosen);
        let older = applied.iter().map(|Applied { file, .. }| (file, &file.entries.older, &file.bytes.older));
        let newer = applied.iter().map(|Applied { file, bytes }| (file, &file.entries.newer, bytes));
        let (older, newer) = (tree_of(&scratch, older)?, tree_of(&scratch, newer)?);
        let diff = scratch.diff_tree_to_tree(Some(&older), Some(&newer), Some(DiffOptions::new().show_binary(true)))?;
        let mut patch = Vec::new();
        diff.print(DiffFormat::Patch, |_, _, line| {
            if let origin @ ('+' | '-' | ' ') = line.origin() {
                patch.push(origin as u8);
            }
            patch.extend(line.content());
            true
        })?;
        Ok(patch)
    }
}

fn tree_of<'r, 'a>(
    repository: &'r Repository,
    files: impl Iterator<Item = (&'a &'a ChangedFile, &'a Option<Entry>, &'a Vec<u8>)>,
) -> Result<Tree<'r>> {
    let mut builder = TreeUpdateBuilder::new();
    for (file, entry, bytes) in files {
        let Some(entry) = entry else { continue };
        let mode = match entry.mode {
            SUBMODULE => FileMode::Commit,
            LINK => FileMode::Link,
            EXECUTABLE => FileMode::BlobExecutable,
            _ => FileMode::Blob,
        };
        let id = if entry.mode == SUBMODULE { entry.id } else { repository.blob(bytes)? };
        builder.upsert(&file.path, id, mode)?;
    }
    let empty = repository.find_tree(repository.treebuilder(None)?.write()?)?;
    Ok(repository.find_tree(builder.create_updated(repository, &empty)?)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn all_hunks_give_the_newer_file_and_each_alone_gives_a_patch_of_its_own_lines(
            lines in prop::collection::vec((0..12_u8, "[a-c]\r?\n"), 0..60),
            ends in (".?", ".?"),
        ) {
            let text = |left_out: u8, end: &str| {
                let kept = lines.iter().enumerate().filter(|(_, (fate, _))| *fate != left_out);
                (String::from_iter(kept.map(|(number, (_, line))| format!("{number}{line}"))) + end).into_bytes()
            };
            let bytes = Pair { older: text(0, &ends.0), newer: text(1, &ends.1) };
            let entry = Entry::in_git(Oid::hash_object(ObjectType::Blob, b"").unwrap(), FILE);
            let entries = Pair { older: Some(entry.clone()), newer: Some(entry.clone()) };
            let file = ChangedFile { path: "a b/c".into(), bytes: bytes.clone(), entries };
            let base = Snapshot { tree: entry.id, commit: entry.id, edits: Default::default() };
            let diff = SplitDiff { base, hunks: hunks_of(&file, 0).unwrap(), files: vec![file] };
            prop_assert_eq!(&diff.applied(&(0..diff.hunks.len()).collect())[0].bytes, &bytes.newer);
            for (index, hunk) in diff.hunks.iter().enumerate().filter(|(_, hunk)| hunk.span.is_some()) {
                let patch = String::from_utf8(diff.patch(&[index].into()).unwrap()).unwrap();
                let added = patch.lines().skip(4).filter(|line| line.starts_with('+')).count();
                prop_assert_eq!(added, hunk.changed.newer.lines().count(), "{}", patch);
            }
        }
    }
}
