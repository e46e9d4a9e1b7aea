//! What the user already knows of a range: further good and bad revisions, and those to leave out.

use std::collections::HashSet;

use anyhow::{Result, bail};

use crate::history::{Project, Range, Revision};
use crate::settings::UsageError;

/// The user's words for revisions, beyond the two ends.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub also_good: Vec<String>,
    pub also_bad: Vec<String>,
    /// Each is a revision, or `A..B` for those after A up to B.
    pub skip: Vec<String>,
    /// Texts that the culprit's subject, paths or diff probably hold.
    pub suspected: Vec<String>,
}

impl Hints {
    /// `range` from the newest good revision to the oldest bad one.
    pub(super) fn narrow(&self, project: &Project<'_>, range: Range) -> Result<Range> {
        let in_order = |end: &Option<String>, others: &[String]| -> Result<Vec<String>> {
            if others.is_empty() {
                return Ok(Vec::from_iter(end.clone()));
            }
            let mut placed = Vec::new();
            for text in end.iter().chain(others) {
                placed.push((project.position(text, &range)?, text.clone()));
            }
            placed.sort();
            Ok(placed.into_iter().map(|(_, text)| text).collect())
        };
        let from = in_order(&range.from, &self.also_good)?.pop();
        let to = in_order(&range.to, &self.also_bad)?.into_iter().next();
        Ok(Range { from, to, ..range })
    }

    /// The ids of the revisions to leave out.
    pub(super) fn skipped(&self, project: &Project<'_>, range: &Range, all: &[Revision]) -> Result<HashSet<String>> {
        let mut skipped = HashSet::new();
        for text in &self.skip {
            let (first, last) = match text.split_once("..") {
                Some((before, last)) => (project.position(before, range)? + 1, project.position(last, range)?),
                // One commit is known by its hash, since it may lie on a merged branch.
                None if !project.names_release(text, range) => {
                    skipped.insert(project.commit(text)?.info.id.clone());
                    continue;
                }
                None => (project.position(text, range)?, project.position(text, range)?),
            };
            if first > last {
                bail!(UsageError(format!("--skip {text} holds no commit\nhint: write the older end first")));
            }
            let inside = all.iter().filter(|revision| (first..=last).contains(&revision.info.position));
            skipped.extend(inside.map(|revision| revision.info.id.clone()));
        }
        Ok(skipped)
    }
}
