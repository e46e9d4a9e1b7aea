//! Keeps runs from measuring the code of the user's clone in place of their commit's.
//!
//! Search paths are led to the commit's tree. There are too many other ways into the clone, so the first runs are
//! also watched for what they open there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use walkdir::{DirEntry, WalkDir};

use super::events::Reporter;
use crate::settings::{CellPlan, CloneCode, UsageError};
use crate::system::process::{Cancel, Job, platform};

/// The ends are measured first. Later on, it is likelier that the user has gone back to work in the clone.
const WATCHED_RUNS: usize = 12;
/// Nothing tells which process has opened a file, so it must have been opened in this many runs.
const TELLING_RUNS: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// On older kernels, a user's programs have only 8,192 watches among them.
const MOST_FOLDERS: usize = 6000;
/// Python opens a module's copy in this folder, and not its source.
const PYTHON_CACHE: &str = "__pycache__";

/// Has `job` find the code of its `tree` wherever a search path would lead it to the clone's.
pub fn put_own_first(plan: &CellPlan, tree: &Path, job: &mut Job, events: &Reporter<'_>) -> Result<()> {
    for (name, folders) in plan.own_folders() {
        // Each goes to the front, so the first must come last.
        for folder in folders.iter().rev().filter(|folder| tree.join(folder).exists()) {
            events.note(format!("{name} gets each commit's own {} ahead of your clone's", folder.display()));
            job.prepend(name, &[tree.join(folder).components().collect()])?;
        }
    }
    Ok(())
}

/// What the first runs of one cell have opened in the clone.
pub struct CloneWatch {
    start: SystemTime,
    runs: usize,
    openings: BTreeMap<PathBuf, Opening>,
}

struct Opening {
    first: Instant,
    runs: usize,
    /// The commit of one of those runs should have given its own code instead.
    is_other_code: bool,
}

impl CloneWatch {
    pub fn new() -> Self {
        Self { start: SystemTime::now(), runs: 0, openings: BTreeMap::new() }
    }

    /// Calls `run`, whose jobs have these `trees`, and fails once it is clear that they run the clone's code.
    pub fn around<T>(
        &mut self,
        clone: &CloneCode,
        trees: &[&Path],
        cancel: &Cancel,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.runs >= WATCHED_RUNS {
            return run();
        }
        self.runs += 1;
        let first = Instant::now();
        let (outcome, opened) = sources_opened_during(clone, run);
        let outcome = outcome?;
        for file in opened {
            let is_other_code = trees.iter().any(|tree| has_other_code(tree, &file, clone));
            let opening = self.openings.entry(file).or_insert(Opening { first, runs: 0, is_other_code });
            opening.runs += 1;
            opening.is_other_code |= is_other_code;
        }
        self.refuse_if_opened_by_runs(clone, cancel)?;
        Ok(outcome)
    }

    /// What `git status` or a test in another window opens is also opened while nothing of ours runs.
    fn refuse_if_opened_by_runs(&mut self, clone: &CloneCode, cancel: &Cancel) -> Result<()> {
        let is_suspect = |(file, opening): &(&PathBuf, &Opening)| {
            opening.is_other_code && opening.runs >= TELLING_RUNS && !self.is_being_edited(file)
        };
        let suspects = Vec::from_iter(self.openings.iter().filter(is_suspect));
        let Some(pause) = suspects.iter().map(|(_, opening)| opening.first.elapsed()).max() else { return Ok(()) };
        let (slept, by_others) = sources_opened_during(clone, || cancel.sleep(pause.min(LONGEST_PAUSE)));
        slept?;
        if let Some((file, _)) = suspects.iter().find(|(file, _)| !by_others.contains(*file)) {
            bail!(UsageError(format!(
                "the runs open {} in your clone, and not each commit's own, so all would run the same code\n\
                 hint: have them take it from the folder in which they start, or copy it out of the clone if all \
                 commits are to share it; if it was another program that opened it, run the same command again",
                file.display()
            )));
        }
        // While others open the same files, watching tells nothing.
        self.runs = WATCHED_RUNS;
        Ok(())
    }

    /// An editor and its tools open such a file again and again.
    fn is_being_edited(&self, file: &Path) -> bool {
        let modified = file.metadata().and_then(|found| found.modified());
        modified.is_ok_and(|time| (self.start..=SystemTime::now()).contains(&time))
    }
}

fn sources_opened_during<T>(clone: &CloneCode, work: impl FnOnce() -> T) -> (T, BTreeSet<PathBuf>) {
    let (outcome, opened) = platform::opened_during(&folders_of(clone), work);
    (outcome, opened.iter().map(|file| source_of(file)).collect())
}

/// Whether a run in `tree` should not have needed the clone's `file`.
fn has_other_code(tree: &Path, file: &Path, clone: &CloneCode) -> bool {
    let differs = |own: &Path| fs::read(own).ok() != fs::read(file).ok();
    if let Some(place) = file.strip_prefix(&clone.root).ok().filter(|place| clone.files.contains(*place)) {
        // A harness may well have helpers that are newer than the commit.
        let is_helper = !clone.harness.is_empty() && !tree.join(place).exists();
        return !is_helper && !clone.harness.contains(place) && differs(&tree.join(place));
    }
    // A library that was built in the clone may lie anywhere in the tree. One that the tree lacks is another project's.
    let is_library = library_folders(clone).any(|folder| file.parent() == Some(&folder));
    let is_own = |entry: DirEntry| Some(entry.file_name()) == file.file_name() && differs(entry.path());
    is_library && WalkDir::new(tree).into_iter().flatten().any(is_own)
}

fn library_folders(clone: &CloneCode) -> impl Iterator<Item = PathBuf> {
    let places = clone.folders.get(platform::LIBRARY_PATH).into_iter().flatten();
    places.map(|place| clone.root.join(place).components().collect())
}

/// Those that hold the clone's code, the outermost first.
fn folders_of(clone: &CloneCode) -> Vec<PathBuf> {
    let places = BTreeSet::from_iter(clone.files.iter().filter_map(|file| file.parent()));
    let mut folders = Vec::from_iter(places.into_iter().map(|place| clone.root.join(place)));
    folders.sort_by_cached_key(|folder| folder.components().count());
    let with_caches = folders.into_iter().flat_map(|folder| [folder.join(PYTHON_CACHE), folder]);
    library_folders(clone).chain(with_caches).filter(|folder| folder.is_dir()).take(MOST_FOLDERS).collect()
}

/// `a/b.py` for `a/__pycache__/b.cpython-313.pyc`, and any other file as it is.
fn source_of(file: &Path) -> PathBuf {
    match (file.parent().filter(|folder| folder.ends_with(PYTHON_CACHE)), file.file_prefix()) {
        (Some(cache), Some(module)) => cache.with_file_name(module).with_extension("py"),
        _ => file.to_owned(),
    }
}
