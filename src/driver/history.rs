//! The subjects that a sweep or a bisect ranges over.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Planner, Progress, Source, Subject};
use crate::git::{self, Line, PathFilter};
use crate::llama::Tool;
use crate::llama::era::{Era, PREDATES_FIXED_ARGUMENTS};
use crate::llama::paths;
use crate::llama::probe::Tree;
use crate::llama::recipe::BuildSystem;

/// Which commits are likely to matter.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub all_commits: bool,
    pub paths: Vec<String>,
}

impl Planner {
    /// From `from` to `to`, oldest first: the folders in `binaries`, or else commits.
    pub fn history(
        &self,
        from: Option<&str>,
        to: Option<&str>,
        binaries: Option<&Path>,
        progress: &dyn Progress,
    ) -> Result<Vec<Subject>> {
        match binaries {
            Some(folder) => self.releases(folder, from, to, progress),
            None => self.commits(from, to),
        }
    }

    pub fn subjects(&self, line: &Line) -> Result<Vec<Subject>> {
        line.ids.iter().enumerate().map(|(index, id)| self.commit(*id, line.position(index))).collect()
    }

    fn commits(&self, from: Option<&str>, to: Option<&str>) -> Result<Vec<Subject>> {
        let repo = self.repo()?;
        let start = from.map(|from| repo.resolve_start(from)).transpose()?;
        let end = repo.resolve_end(from, to)?;
        if let Some(start) = start {
            return self.subjects(&repo.line(start, end)?);
        }
        let mut subjects = self.subjects(&repo.whole_line(end)?)?;
        let is_too_old = |tree: &Tree<'_>| match self.tool() {
            Tool::Server => Era::of(tree).container.is_some_and(|container| !container.is_gguf()),
            _ => tree.holds(&PREDATES_FIXED_ARGUMENTS),
        };
        let can_run = |subject: &Subject| {
            self.has_recipe(subject) && self.probe(subject, |tree| !is_too_old(tree)).unwrap_or(true)
        };
        if !self.plan.is_custom() {
            subjects.drain(..subjects.iter().position(can_run).unwrap_or_default());
        }
        Ok(subjects)
    }

    pub fn has_recipe(&self, subject: &Subject) -> bool {
        [BuildSystem::Make, BuildSystem::Cmake].into_iter().any(|system| self.builds_with(subject, system))
    }

    fn releases(
        &self,
        folder: &Path,
        from: Option<&str>,
        to: Option<&str>,
        progress: &dyn Progress,
    ) -> Result<Vec<Subject>> {
        let mut releases = Vec::new();
        for entry in fs::read_dir(folder).with_context(|| format!("cannot read --binaries {}", folder.display()))? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_archive = [".zip", ".gz", ".tgz", ".xz", ".zst"].iter().any(|extension| name.ends_with(extension));
            match git::build_number_in(&name) {
                _ if name.starts_with('.') => {}
                Some(number) if !is_archive => releases.push((number, name, path)),
                Some(_) => progress.say(&format!("warning: left out {name}: unpack it first")),
                None => progress.say(&format!("warning: left out {name}: its name has no build number, such as b4365")),
            }
        }
        releases.sort();
        let Some(last) = releases.len().checked_sub(1) else {
            bail!(
                "{} holds no unpacked releases\nhint: give each a folder with its build number in the name, such as llama-b4365",
                folder.display()
            );
        };
        let find = |text: &str| {
            let by_name = releases.iter().position(|(_, name, _)| Path::new(text).ends_with(name));
            let by_number = || releases.iter().position(|(number, ..)| Some(*number) == git::build_number_in(text));
            let range = format!("it has builds from {} to {}", releases[0].0, releases[last].0);
            by_name
                .or_else(by_number)
                .with_context(|| format!("`{text}` is not among the releases in {}\nhint: {range}", folder.display()))
        };
        let (start, end) = (from.map_or(Ok(0), find)?, to.filter(|to| *to != "latest").map_or(Ok(last), find)?);
        if start > end {
            bail!(
                "the ends are swapped: {} is newer than {}\nhint: give the older build first",
                releases[start].1,
                releases[end].1
            );
        }
        releases[start..=end].iter().map(|(number, name, path)| self.prebuilt(path, name, *number)).collect()
    }

    /// For each of `subjects`, whether it changes a file that matters. The first always does.
    pub fn that_matter(&self, subjects: &[Subject], filter: &Filter, system: BuildSystem) -> Result<Vec<bool>> {
        if filter.all_commits || (filter.paths.is_empty() && self.plan.is_custom()) {
            return Ok(vec![true; subjects.len()]);
        }
        let for_system = |system: BuildSystem| match &filter.paths[..] {
            [] => PathFilter::new(paths::that_matter(self.tool(), system, self.plan.workload.backend)),
            own => PathFilter::new(own),
        };
        let (for_make, for_cmake) = (for_system(BuildSystem::Make)?, for_system(BuildSystem::Cmake)?);
        let matters = |pair: &[Subject]| match (&pair[0].source, &pair[1].source) {
            (Source::Tree(Some(_), older), Source::Tree(Some(_), newer)) => {
                let uses_make = system == BuildSystem::Make && self.builds_with(&pair[1], system);
                self.repo()?.touches(older, newer, if uses_make { &for_make } else { &for_cmake })
            }
            _ => Ok(true),
        };
        [Ok(true)].into_iter().chain(subjects.windows(2).map(matters)).collect()
    }
}
