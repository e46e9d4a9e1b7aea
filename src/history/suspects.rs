//! Gives each revision of a history its chance of being a culprit, from what it changes.
//!
//! The chances order a search and decide nothing.

use anyhow::Result;

use super::filter::Filter;
use super::interface::History;
use crate::artifact::BuildPlanner;
use crate::llama::{BuildSystem, suspicion};
use crate::system::git::PathFilter;

/// The weight of a revision that changes no file that matters. One that changes a single line has about 1.
const UNLIKELY: f64 = 0.05;
/// A culprit is usually a large commit, but the chance grows only as this power of its lines.
const POWER_OF_LINES: f64 = 0.25;
/// The revisions that hold what the user suspects have at least this share of the chance together.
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
        let mut named = Vec::new();
        for (index, revision) in history.revisions().iter().enumerate().skip(1) {
            let subject = revision.info.subject.to_lowercase();
            if texts.iter().any(|text| subject.contains(text)) || history.diff_holds(index, &texts)? {
                named.push(index);
            }
        }
        let own: f64 = named.iter().map(|index| weights[*index]).sum();
        let others = weights.iter().sum::<f64>() - own;
        let factor = (SHARE_OF_THE_NAMED / (1.0 - SHARE_OF_THE_NAMED) * others / own).max(1.0);
        named.into_iter().for_each(|index| weights[index] *= factor);
        Ok(())
    }
}

/// The indices after the first, the likeliest first.
pub fn likeliest_first(chances: &[f64]) -> Vec<usize> {
    let mut indices: Vec<usize> = (1..chances.len()).collect();
    indices.sort_by(|a, b| chances[*b].total_cmp(&chances[*a]));
    indices
}
