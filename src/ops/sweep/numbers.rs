//! Stores llama.cpp's build number for each commit that a sweep has measured.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::engine::{Engine, Subject};
use crate::history::History;
use crate::record::RevisionInfo;

pub fn store(engine: &mut Engine<'_>, history: &dyn History, subjects: &[Subject]) -> Result<()> {
    // Only llama.cpp numbers its builds so.
    if subjects.iter().all(|subject| subject.blueprint.era.container.is_none()) {
        return Ok(());
    }
    let lacking = engine.results().without_build_number();
    let revisions = history.revisions().iter().map(|revision| revision.info.as_ref());
    let mut numbers = BTreeMap::new();
    number(history, &Vec::from_iter(revisions.filter(|info| lacking.contains(info.id.as_str()))), &mut numbers);
    if numbers.is_empty() { Ok(()) } else { engine.store_mut().add_build_numbers(numbers) }
}

/// Counting a commit's ancestors is slow, and between merges its number rises as its position does.
fn number(history: &dyn History, commits: &[&RevisionInfo], numbers: &mut BTreeMap<String, u64>) -> Option<()> {
    let merged = |commit: &RevisionInfo| Some(history.build_number(commit)?.saturating_sub(commit.position));
    let (at_first, at_last) = (merged(commits.first()?)?, merged(commits.last()?)?);
    if at_first == at_last {
        numbers.extend(commits.iter().map(|commit| (commit.id.clone(), commit.position + at_first)));
        return Some(());
    }
    let (older, newer) = commits.split_at(commits.len() / 2);
    number(history, older, numbers)?;
    number(history, newer, numbers)
}
