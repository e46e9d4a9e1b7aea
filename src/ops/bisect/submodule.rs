//! Names the commit inside a submodule that a culprit moves.

use crate::history::History;
use crate::record::RevisionInfo;
use crate::record::finding::{Finding, SubmoduleStep};
use crate::record::plain::PlainChange;

/// The path of the first submodule whose commits `history` goes through.
pub fn moved_in(history: &dyn History) -> Option<&str> {
    history.revisions().iter().find_map(|revision| Some(revision.info.in_submodule()?.0))
}

/// Tells `culprit` what the search along its submodules found. It stays the culprit, as only it is of the repository.
pub fn name_inside(culprit: &mut Finding, inner: &Finding) {
    let all = inner.all();
    let size = |found: &Finding| found.change.map_or(0.0, |change| change.size.ln_1p().abs());
    let mut found = Vec::from_iter(all.iter().filter_map(|each| Some((*each, each.step()?))));
    found.sort_by(|(a, _), (b, _)| size(b).total_cmp(&size(a)));

    // A lone cause inside a submodule is shown beside the culprit, which has its size.
    let is_told = matches!(found[..], [(_, step)] if step.commits.iter().all(|commit| commit.in_submodule().is_some()));
    if !is_told || all.iter().any(|each| each.open().is_some()) {
        culprit.notes.extend(found.iter().map(|(each, step)| sentence(each, &step.commits)));
    }
    for each in &all {
        if let Some(open) = each.open() {
            let ends = each.ends.as_ref().map(name);
            culprit.notes.push(format!("still open from {} to {}: {}", ends.older, ends.newer, open.why));
        }
    }
    if inner.shows_nothing() {
        culprit.notes.push("no commit of the submodules that it moves shows the change".into());
    }
    let (Some(own), Some((_, largest))) = (culprit.step_mut(), found.first()) else { return };
    let inside = Vec::from_iter(largest.commits.iter().filter_map(RevisionInfo::in_submodule));
    if let Some((path, _)) = inside.first().filter(|_| inside.len() == largest.commits.len()) {
        let commits = inside.iter().filter(|(other, _)| other == path).map(|(_, commit)| commit.clone()).collect();
        own.submodule = Some(SubmoduleStep { path: (*path).to_owned(), commits });
        own.touched.clone_from(&largest.touched);
    }
}

fn name(revision: &RevisionInfo) -> String {
    match revision.in_submodule() {
        Some((path, commit)) => format!("{path}'s {}", commit.short()),
        None => revision.short().to_owned(),
    }
}

/// Which of `commits` made the change of `found`.
fn sentence(found: &Finding, commits: &[RevisionInfo]) -> String {
    let size = found.change.map(|_| format!(" ({})", PlainChange::of_finding(found).claim())).unwrap_or_default();
    let one = |commit: &RevisionInfo| match commit.in_submodule() {
        Some((path, commit)) => format!("inside {path}, it comes from {commit}{size}"),
        None => format!("it comes from the commit's other changes, and not from a submodule{size}"),
    };
    match commits {
        [_, _, ..] => {
            let (inside, own): (Vec<_>, Vec<_>) = commits.iter().partition(|commit| commit.in_submodule().is_some());
            let mut suspects = match inside[..] {
                [first, .., last] => {
                    vec![format!("one of {} commits, from {} to {}", inside.len(), name(first), name(last))]
                }
                _ => inside.into_iter().map(name).collect(),
            };
            suspects.extend(own.first().map(|_| "the commit's other changes".to_owned()));
            format!("it comes from {}{size}", suspects.join(", or from "))
        }
        _ => one(&found.ends.newer),
    }
}
