//! Gives each revision of a history its chance of being a culprit, from what it changes.
//!
//! The chances order a search and decide nothing.

use std::ops::Range;

use anyhow::Result;
use regex::bytes::RegexSetBuilder;

use super::filter::Filter;
use super::interface::History;
use crate::artifact::BuildPlanner;
use crate::llama::{BuildSystem, suspicion};
use crate::record::testimony::Clue;
use crate::system::git::PathFilter;

/// The weight of a revision that changes no file that matters. One that changes a single line has about 1.
const UNLIKELY: f64 = 0.05;
/// A culprit is usually a large commit, but the chance grows only as this power of its lines.
const POWER_OF_LINES: f64 = 0.25;
/// The revisions that hold what the user suspects get this share of the chance, on top of their own.
const SHARE_OF_THE_NAMED: f64 = 0.8;
/// Reading the diffs of a longer history would take more time than the builds that it saves.
const MOST_DIFFS: usize = 2000;

/// All that bears on which revisions are suspected first.
pub struct Suspicion<'a> {
    pub filter: &'a Filter,
    /// The user's `--suspect` texts.
    pub texts: &'a [String],
    pub planner: &'a BuildPlanner,
    pub system: BuildSystem,
    pub metric: &'a str,
}

impl Suspicion<'_> {
    /// One for each revision. They add up to 1, and the first has none.
    pub fn chances(&self, history: &dyn History) -> Result<Vec<f64>> {
        let weigh = |index: usize, paths: Option<&PathFilter>| self.weight(history, index, paths);
        let mut weights = vec![0.0];
        weights.extend(self.filter.map_steps(history, self.planner, self.system, weigh)?);
        self.favour_the_named(history, &mut weights)?;
        let total: f64 = weights.iter().sum();
        Ok(weights.into_iter().map(|weight| weight / total).collect())
    }

    fn weight(&self, history: &dyn History, index: usize, paths: Option<&PathFilter>) -> Result<f64> {
        if let Some(paths) = paths
            && !history.changes(index, paths)?
        {
            return Ok(UNLIKELY);
        }
        let hunks =
            if history.revisions().len() <= MOST_DIFFS { history.changed_lines(index, paths)? } else { Vec::new() };
        let of_lines = |lines: usize| (1.0 + lines as f64).powf(POWER_OF_LINES);
        let of_size = of_lines(hunks.iter().map(|hunk| hunk.count).sum());
        if self.planner.is_custom {
            return Ok(of_size);
        }
        let bearing = hunks.iter().filter(|hunk| suspicion::bears_on(&hunk.function, self.metric));
        let of_subject = suspicion::of_subject(&history.revisions()[index].info.subject, self.planner.backend());
        Ok(of_size * of_lines(bearing.map(|hunk| hunk.count).sum()) * of_subject)
    }

    fn favour_the_named(&self, history: &dyn History, weights: &mut [f64]) -> Result<()> {
        if self.texts.is_empty() {
            return Ok(());
        }
        let texts: Vec<String> = self.texts.iter().map(|text| text.to_lowercase()).collect();
        let holds_any = |words: &str| {
            let words = words.to_lowercase();
            texts.iter().any(|text| words.contains(text))
        };
        let mut named = Vec::new();
        for (index, revision) in history.revisions().iter().enumerate().skip(1) {
            if holds_any(&revision.info.subject) || holds_any(&history.diff_text(index, None)?) {
                named.push(index);
            }
        }
        favour(weights, &[named], SHARE_OF_THE_NAMED);
        Ok(())
    }

    /// For each of `clues`, those of `indices` whose revisions mention it in a file that matters.
    pub fn fitting(&self, history: &dyn History, indices: Range<usize>, clues: &[Clue]) -> Result<Vec<Vec<usize>>> {
        let mut fitting = vec![Vec::new(); clues.len()];
        let patterns =
            RegexSetBuilder::new(clues.iter().map(|clue| &clue.pattern)).multi_line(true).unicode(false).build();
        // Clues that are too long to compile only go unused.
        let Some(patterns) = patterns.ok().filter(|_| !clues.is_empty() && indices.len() <= MOST_DIFFS) else {
            return Ok(fitting);
        };
        let fits = |index: usize, paths: Option<&PathFilter>| {
            let text = if indices.contains(&index) { history.diff_text(index, paths)? } else { String::new() };
            Ok((index, patterns.matches(text.as_bytes())))
        };
        for (index, found) in self.filter.map_steps(history, self.planner, self.system, fits)? {
            found.iter().for_each(|clue| fitting[clue].push(index));
        }
        Ok(fitting)
    }
}

/// Takes a `share` of all the weight and gives it to `groups` of indices, to each alike, so a small one gains most.
pub fn favour(weights: &mut [f64], groups: &[Vec<usize>], share: f64) {
    let groups = Vec::from_iter(groups.iter().filter(|group| !group.is_empty()));
    if groups.is_empty() {
        return;
    }
    let before = weights.to_vec();
    let for_each_group = share * before[1..].iter().sum::<f64>() / groups.len() as f64;
    weights[1..].iter_mut().for_each(|weight| *weight *= 1.0 - share);
    for group in groups {
        let own: f64 = group.iter().map(|index| before[*index]).sum();
        group.iter().for_each(|index| weights[*index] += for_each_group * before[*index] / own);
    }
}

/// About how many halvings lead to one index after the first, if the `weights` are right.
pub fn halvings(weights: &[f64]) -> f64 {
    let total: f64 = weights[1..].iter().sum();
    weights[1..].iter().map(|weight| weight / total).map(|chance| -chance * chance.log2()).sum()
}

/// The indices after the first, the likeliest first.
pub fn likeliest_first(chances: &[f64]) -> Vec<usize> {
    let mut indices: Vec<usize> = (1..chances.len()).collect();
    indices.sort_by(|a, b| chances[*b].total_cmp(&chances[*a]));
    indices
}
