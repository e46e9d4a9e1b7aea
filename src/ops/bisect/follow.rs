//! Follows each culprit of a history: past a revert that takes it back, and into the branch that it merged.

use std::collections::HashSet;

use anyhow::Result;

use super::account::{Account, Accused, Sum};
use super::range::{Goal, HistorySearch};
use super::releases::Ending;
use crate::engine::Engine;
use crate::history::History;
use crate::record::{RevisionInfo, counted, percent};
use crate::search::Span;

/// Accounts for the difference between the ends of `span` in `history`.
pub fn search(engine: &mut Engine<'_>, history: &dyn History, span: Span, goal: &Goal) -> Result<Account> {
    let search = HistorySearch::new(engine, history, goal)?;
    let mut account = search.search(engine, span)?;
    pass_reverts(engine, &search, span, &mut account)?;
    account.accused.sort_by_key(|accused| accused.culprit.parent.position);
    account.unresolved.sort_by_key(|open| open.good.position);
    for accused in std::mem::take(&mut account.accused) {
        let branch = match &accused.culprit.commits[..] {
            [only] => history.inside(index_of(history, only))?,
            _ => None,
        };
        match branch {
            Some(branch) => enter_merge(engine, branch.as_ref(), accused, goal, &mut account)?,
            None => account.accused.push(accused),
        }
    }
    Ending { history, goal, search: &search_whole }.apply(engine, &mut account)?;
    Ok(account)
}

fn search_whole(engine: &mut Engine<'_>, history: &dyn History, goal: &Goal) -> Result<Account> {
    search(engine, history, whole(history), goal)
}

pub fn whole(history: &dyn History) -> Span {
    Span { good: 0, bad: history.revisions().len() - 1 }
}

fn index_of(history: &dyn History, wanted: &RevisionInfo) -> usize {
    history.revisions().iter().position(|revision| revision.info.id == wanted.id).unwrap_or_default()
}

/// A step that was taken back does not explain the bad end, so the search goes on after the revert.
fn pass_reverts(engine: &mut Engine<'_>, search: &HistorySearch<'_>, span: Span, account: &mut Account) -> Result<()> {
    let history = search.history;
    let mut seen: HashSet<String> = HashSet::new();
    let mut cleared: HashSet<String> = HashSet::new();
    while let Some(place) = account.accused.iter().position(|accused| seen.insert(accused.culprit.last().id.clone())) {
        let culprit = &account.accused[place].culprit;
        let (name, gap) = (
            culprit.last().clone(),
            Span { good: index_of(history, &culprit.parent), bad: index_of(history, culprit.last()) },
        );
        let mut reverts = Vec::new();
        for suspect in gap.good + 1..=gap.bad {
            reverts.extend(history.reverter(suspect)?.filter(|revert| gap.bad < *revert && *revert <= span.bad));
        }
        let Some(revert) = reverts.into_iter().min() else { continue };
        let reverter = &history.revisions()[revert].info;
        engine.events.note(format!("{} is reverted by {}; searching on", name.short(), reverter.short()));

        // Only runs can show that the revert takes the change back.
        let across = search.search(engine, Span { good: gap.good, bad: revert })?;
        let is_taken_back = across.shows_nothing();
        if is_taken_back {
            let step = culprit.change.map(|change| format!(" of {}", percent(change.size))).unwrap_or_default();
            account.notes.push(format!("{name} made a step{step} too, but {reverter} reverts it and takes that back"));
            account.accused.remove(place);
            cleared.insert(name.id);
        } else {
            let note = format!("{reverter} reverts it, yet the runs do not show that the change went with that");
            account.accused[place].culprit.notes.push(note);
        }
        account.absorb(across);
        if revert < span.bad {
            account.absorb(search.search(engine, Span { good: revert, bad: span.bad })?);
        }
        account.accused.retain(|accused| !cleared.contains(&accused.culprit.last().id));
    }
    Ok(())
}

/// Adds the culprits of the merged branch to `account`, and the merge itself for what they do not explain.
fn enter_merge(
    engine: &mut Engine<'_>,
    branch: &dyn History,
    mut merge: Accused,
    goal: &Goal,
    account: &mut Account,
) -> Result<()> {
    let name = merge.culprit.last().clone();
    let commits = counted(whole(branch).suspects(), "commit");
    engine.events.note(format!("{} is a merge; searching the {commits} of its branch", name.short()));
    engine.begin_search();
    let mut inner = search(engine, branch, whole(branch), goal)?;
    for accused in &mut inner.accused {
        accused.culprit.notes.push(format!("it came in with the merge {name}"));
    }
    let step = merge.culprit.change.map(Sum::of);
    let rest = step.map(|step| step.minus(inner.explained(&merge.culprit.metric)));
    let has_no_culprit = inner.accused.is_empty();
    if has_no_culprit {
        let why = inner.unresolved.first().map_or("the branch alone does not show the change", |open| &open.why);
        merge.culprit.notes.push(format!("this is a merge, and no commit of its branch could be named: {why}"));
    }
    account.notes.extend(inner.notes.drain(..).map(|note| format!("on the branch of {}: {note}", name.short())));
    account.absorb(inner);
    match step.zip(rest) {
        _ if has_no_culprit => account.accused.push(merge),
        Some((step, rest)) if goal.wants(rest.size) && rest.is_clear(goal.criteria.min_effect) => {
            merge.culprit.notes.push(format!(
                "this merge changes {} by {} in all; that is the part which the culprits of its branch do not explain",
                merge.culprit.metric,
                percent(step.size.exp_m1())
            ));
            merge.culprit.change = rest.change();
            account.accused.push(merge);
        }
        Some((step, rest)) if rest.is_clear(goal.criteria.min_effect) => account.notes.push(format!(
            "the merge {name} changes {} by only {}, which is less than its branch does alone",
            merge.culprit.metric,
            percent(step.size.exp_m1())
        )),
        _ => {}
    }
    Ok(())
}
