//! Ranges of commits in first-parent order.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use git2::Oid;

use super::repo::Repo;

/// Consecutive commits, oldest first.
#[derive(Clone, Debug)]
pub struct Line {
    pub ids: Vec<Oid>,
    /// The number of first-parent ancestors of `ids[0]`.
    start: u64,
}

impl Line {
    pub fn position(&self, index: usize) -> u64 {
        self.start + index as u64
    }

    /// Drops the first `count` commits.
    pub fn skip(mut self, count: usize) -> Self {
        self.ids.drain(..count);
        self.start += count as u64;
        self
    }
}

impl Repo {
    /// From the root to `tip`.
    pub fn whole_line(&self, tip: Oid) -> Result<Line> {
        if let Some(hint) = self.shallow_hint() {
            bail!("cannot tell where history starts\nhint: {hint}, or pass --from");
        }
        Ok(Line { ids: self.first_parents(tip)?, start: 0 })
    }

    /// From `from` to `to`, both included. If `from` lies on a merged branch,
    /// the line goes on with the merge that brought it in.
    pub fn line(&self, from: Oid, to: Oid) -> Result<Line> {
        let line = Line { ids: self.first_parents(to)?, start: 0 };
        if let Some(index) = line.ids.iter().position(|id| *id == from) {
            return Ok(line.skip(index));
        }
        if !self.inner.graph_descendant_of(to, from)? {
            return match self.same_files_in(&line, from, to)? {
                Some(index) => Ok(line.skip(index)),
                None => Err(self.not_a_range(from, to)),
            };
        }
        let merge = line.ids.partition_point(|id| !self.inner.graph_descendant_of(*id, from).unwrap_or(false));
        let mut line = line.skip(merge.saturating_sub(1));
        line.ids[0] = from;
        Ok(line)
    }

    /// Where `line` has a commit with the very files of `from`, as it does after a history was rewritten.
    fn same_files_in(&self, line: &Line, from: Oid, to: Oid) -> Result<Option<usize>> {
        if self.inner.graph_descendant_of(from, to)? {
            return Ok(None);
        }
        let tree = self.find(from)?.tree_id();
        Ok(line.ids.iter().position(|id| self.find(*id).is_ok_and(|commit| commit.tree_id() == tree)))
    }

    fn not_a_range(&self, from: Oid, to: Oid) -> anyhow::Error {
        let cause = match (self.inner.merge_base(from, to), self.shallow_hint()) {
            (Ok(base), _) if base == to => {
                format!("the ends are swapped: {from:.9} is newer than {to:.9}\nhint: give the older commit first")
            }
            (Ok(base), _) => format!(
                "{from:.9} is not an ancestor of {to:.9}\nhint: start from their merge base {base:.9}, or use `compare`"
            ),
            (Err(_), Some(hint)) => format!("no history joins {from:.9} and {to:.9}\nhint: {hint}"),
            (Err(_), None) => format!("{from:.9} and {to:.9} share no history\nhint: use `compare`"),
        };
        anyhow::anyhow!(cause)
    }

    /// The branch that `merge` brought in, from the commit that it started at,
    /// or from `before`, the merge's predecessor in a line, if that lies on it.
    pub fn merged_branch(&self, merge: Oid, before: Oid) -> Result<Option<Line>> {
        let parents: Vec<Oid> = self.find(merge)?.parent_ids().collect();
        let [mainline, tip] = parents[..] else { return Ok(None) };
        if before != mainline {
            return Ok(self.line(before, tip).ok().filter(|line| line.ids.len() > 1));
        }
        let mut walk = self.inner.revwalk()?;
        walk.push(tip)?;
        walk.hide(mainline)?;
        let own: HashSet<Oid> = walk.collect::<Result<_, _>>()?;
        let line = Line { ids: self.first_parents(tip)?, start: 0 };
        let fork = line.ids.iter().rposition(|id| !own.contains(id));
        Ok(fork.map(|fork| line.skip(fork)).filter(|line| line.ids.len() > 1))
    }

    /// The number of first-parent ancestors of each. No commit is walked twice.
    pub fn positions(&self, ids: &[Oid]) -> Result<Vec<u64>> {
        let mut known: HashMap<Oid, u64> = HashMap::new();
        for id in ids {
            let (mut unknown, mut next) = (Vec::new(), Some(*id));
            while let Some(id) = next.filter(|id| !known.contains_key(id)) {
                unknown.push(id);
                next = self.find(id)?.parent_id(0).ok();
            }
            let first = next.map_or(0, |id| known[&id] + 1);
            known.extend(unknown.into_iter().rev().zip(first..));
        }
        Ok(ids.iter().map(|id| known[id]).collect())
    }

    /// Oldest first, ending with `tip`.
    pub(super) fn first_parents(&self, tip: Oid) -> Result<Vec<Oid>> {
        let mut ids = vec![tip];
        let mut commit = self.find(tip)?;
        while let Ok(parent) = commit.parent_id(0) {
            ids.push(parent);
            commit = self.find(parent)?;
        }
        ids.reverse();
        Ok(ids)
    }
}
