//! One whole bisect, as the journal keeps it and as every report draws it.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::device::DeviceUse;
use super::finding::{Finding, Open, Outcome, Step};
use super::pair::Pair;
use super::revision::RevisionInfo;
use super::setup::Setup;

/// The answer of a bisect in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// At least one culprit is named. Other ranges may still be open.
    Found,
    /// The ends do not differ in the direction and by the size that were asked for.
    NoChange,
    /// No culprit is named, and a range is left open.
    Inconclusive,
}

/// The findings of one bisect, with what a bug report needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bisection {
    pub time: Timestamp,
    /// The command line that repeats it.
    pub command: String,
    pub backend: String,
    /// The setup at the first culprit, or else at the bad end.
    pub setup: Setup,
    /// llama.cpp's number for each commit that it names.
    pub build_numbers: BTreeMap<String, u64>,
    /// The compiler that the log of the program in `setup` names.
    #[serde(default)]
    pub compiler: Option<String>,
    /// The line that starts the program in `setup`, as someone without llamatrack would type it.
    #[serde(default)]
    pub run_command: Option<String>,
    /// Where that program's log says that it ran.
    #[serde(default)]
    pub device: Option<DeviceUse>,
    pub min_effect: f64,
    /// A sweep made it, to place or size a move of its line.
    #[serde(default)]
    pub is_of_sweep: bool,
    /// The test that says most.
    pub lead: Finding,
    pub other_tests: Vec<Finding>,
}

impl Bisection {
    pub fn tests(&self) -> impl Iterator<Item = &Finding> {
        [&self.lead].into_iter().chain(&self.other_tests)
    }

    /// The findings that `pick` takes, test by test and oldest first. Each stretch of a cell comes once.
    fn listed<'b, T>(&'b self, pick: impl Fn(&'b Finding) -> Option<T>) -> Vec<(&'b Finding, T)> {
        let mut seen = HashSet::new();
        let mut listed = Vec::new();
        for test in self.tests() {
            let mut picked: Vec<_> = test.all().into_iter().filter_map(|each| Some((each, pick(each)?))).collect();
            picked.retain(|(each, _)| seen.insert((&each.workload, &each.ends.older.id, &each.ends.newer.id)));
            picked.sort_by_key(|(each, _)| each.ends.older.position);
            listed.append(&mut picked);
        }
        listed
    }

    pub fn culprits(&self) -> Vec<(&Finding, &Step)> {
        self.listed(Finding::step)
    }

    pub fn open_ranges(&self) -> Vec<(&Finding, &Open)> {
        self.listed(Finding::open)
    }

    pub fn verdict(&self) -> Verdict {
        if self.tests().any(Finding::has_culprit) {
            Verdict::Found
        } else if self.tests().all(Finding::shows_nothing) {
            Verdict::NoChange
        } else {
            Verdict::Inconclusive
        }
    }

    pub fn differs_the_other_way(&self) -> bool {
        self.tests().any(Finding::differs_the_other_way)
    }

    pub fn has_seams(&self) -> bool {
        self.lead.outcome == Outcome::Cut
    }

    /// What `culprit` does in each other test in which it was measured.
    pub fn elsewhere(&self, culprit: &Finding) -> Vec<&Finding> {
        let is_other = |test: &&Finding| (&test.workload, &test.metric) != (&culprit.workload, &culprit.metric);
        let others = self.tests().filter(is_other);
        others.filter_map(|test| test.all().into_iter().skip(1).find(|each| each.has_same_ends(culprit))).collect()
    }

    /// The notes that belong to no culprit, each once. Those of another cell than the leading one name it.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for each in self.tests().flat_map(Finding::all).filter(|each| each.step().is_none()) {
            for note in &each.notes {
                let is_lead = each.workload == self.lead.workload;
                let note = if is_lead { note.clone() } else { format!("in {}: {note}", each.workload) };
                if !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
        notes
    }

    /// Gives each change the figure of the test that confirmed it, wherever other runs have measured it too.
    pub fn keep_one_figure_for_each_change(&mut self) {
        let confirmed = self.tests().flat_map(Finding::all).filter(|each| each.levels().is_some());
        let confirmed: Vec<Finding> = confirmed.cloned().collect();
        let mut agree = |each: &mut Finding| {
            // The first of several is the one that is listed, so it comes last here.
            for culprit in confirmed.iter().rev() {
                let Some(medians) = culprit.levels() else { continue };
                if !each.is_between(culprit.ends.as_ref(), &culprit.workload) {
                    continue;
                }
                if each.metric == culprit.metric {
                    each.change = culprit.change;
                }
                let mut others = each.step_mut().into_iter().flat_map(|step| &mut step.other_metrics);
                if let Some(other) = others.find(|other| other.metric == culprit.metric) {
                    (other.medians, other.change) = (medians, culprit.change);
                }
            }
        };
        self.lead.change_each(&mut agree);
        self.other_tests.iter_mut().for_each(|test| test.change_each(&mut agree));
    }

    /// Whether it names the step between `sides` in the cell `workload`.
    pub fn names(&self, sides: Pair<&RevisionInfo>, workload: &str) -> bool {
        self.culprits().iter().any(|(culprit, _)| culprit.is_between(sides, workload))
    }
}
