//! What a program that uses the library can say about how to build and run.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::error::Error;
use super::session::DEFAULT_MIN_EFFECT;
use crate::artifact::cell_for_each_model;
use crate::engine::Reporter;
use crate::settings::{CellPlan, PairingChoice, Pattern, Plan};

/// A model's quality has no noise, and a change of 5% in it would be a disaster.
const EFFECT_ON_QUALITY: f64 = 0.005;

/// What to measure and where to keep it. Each method stands for the flag of the command line that it names.
#[derive(Clone, Debug)]
#[must_use]
pub struct Settings {
    asked: Plan,
    plan: OnceLock<Plan>,
}

impl Settings {
    /// Measures llama.cpp's generator on a synthetic model, in the repository at a path or URL.
    pub fn new(repo: impl Into<PathBuf>) -> Self {
        Self::of(Plan::new(repo.into()))
    }

    pub(crate) fn of(asked: Plan) -> Self {
        Self { asked, plan: OnceLock::new() }
    }

    /// The plan that they stand for, which is worked out once.
    pub(crate) fn plan(&self, _events: &Reporter<'_>) -> anyhow::Result<&Plan> {
        Ok(self.plan.get_or_init(|| Plan {
            no_cache: self.asked.no_cache || self.asked.cells.iter().any(CellPlan::times_builds),
            cells: self.asked.cells.iter().cloned().flat_map(cell_for_each_model).collect(),
            ..self.asked.clone()
        }))
    }

    /// The smallest change that is looked for, unless the user names one.
    pub(crate) fn usual_min_effect(&self) -> f64 {
        if self.asked.cells.iter().all(CellPlan::judges_quality) { EFFECT_ON_QUALITY } else { DEFAULT_MIN_EFFECT }
    }

    /// `patch` goes into each commit to which it applies.
    pub(crate) fn patched(self, patch: Option<Arc<str>>) -> Self {
        self.in_each_cell(|cell| cell.build.patch = patch.clone())
    }

    fn in_each_cell(mut self, change: impl Fn(&mut CellPlan)) -> Self {
        self.asked.cells.iter_mut().for_each(change);
        self
    }

    /// Names the `llamatrack` program, of this version, that launches each build and run.
    /// By default it is looked for on the `PATH`.
    pub fn launcher(mut self, program: impl Into<PathBuf>) -> Self {
        self.asked.launcher = Some(program.into());
        self
    }

    /// Sets the results folder, as `--out` does.
    pub fn out(mut self, folder: impl Into<PathBuf>) -> Self {
        self.asked.out = folder.into();
        self
    }

    /// Sets the folder for builds and synthetic models, as `--cache-dir` does.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.asked.cache_dir = Some(folder.into());
        self
    }

    /// Uses no stored run, as `--fresh` does.
    pub fn fresh(mut self) -> Self {
        self.asked.fresh = true;
        self
    }

    /// Chooses a built-in workload such as `llama-bench`, as `--workload` does.
    pub fn workload(self, name: &str) -> Self {
        self.in_each_cell(|cell| cell.kind = Some(name.to_owned()))
    }

    /// Adds a model file, as `--model` does.
    pub fn model(self, file: impl Into<PathBuf>) -> Self {
        let file = file.into();
        self.in_each_cell(|cell| cell.models.push(file.clone()))
    }

    /// Adds an argument for the program, as a word after `--` does.
    pub fn argument(self, word: &str) -> Self {
        self.in_each_cell(|cell| cell.arguments.push(word.to_owned()))
    }

    /// Sets a variable for the program, as `--env` does.
    pub fn env(self, name: &str, value: &str) -> Self {
        self.in_each_cell(|cell| _ = cell.variables.insert(name.to_owned(), value.to_owned()))
    }

    /// Sets the limit for one run, as `--timeout` does.
    pub fn timeout(self, limit: Duration) -> Self {
        self.in_each_cell(|cell| cell.timeout = limit)
    }

    /// Chooses how two builds are run against each other, as `--pairing` does.
    pub fn pairing(self, choice: PairingChoice) -> Self {
        self.in_each_cell(|cell| cell.pairing = choice)
    }

    /// Builds each revision with a shell command, as `--build-cmd` does.
    pub fn build_command(self, script: &str) -> Self {
        self.in_each_cell(|cell| cell.build.command = Some(script.to_owned()))
    }

    /// Measures a shell command, as `--run-cmd` does.
    pub fn run_command(self, script: &str) -> Self {
        self.in_each_cell(|cell| cell.run_command = Some(script.to_owned()))
    }

    /// Defines a metric as the mean of group 1 over all matches in the output, as `--regex` does.
    pub fn regex(self, name: &str, pattern: &str) -> Result<Self, Error> {
        let pattern = Pattern::regex(name, pattern).map_err(Error::Usage)?;
        Ok(self.in_each_cell(|cell| {
            cell.patterns.retain(|earlier| earlier.metric.name != name);
            cell.patterns.push(pattern.clone());
        }))
    }

    /// Names a metric to judge by, as `--metric` does. Each call adds one.
    pub fn metric(self, name: &str) -> Self {
        self.in_each_cell(|cell| match cell.metric {
            Some(_) => cell.further_metrics.push(name.to_owned()),
            None => cell.metric = Some(name.to_owned()),
        })
    }

    /// Takes the metric for a rate or a score, as `--higher-is-better` does.
    pub fn higher_is_better(self) -> Self {
        self.in_each_cell(|cell| cell.higher_is_better = true)
    }
}
