//! What a program that uses the library can say about how to build and run.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::error::Error;
use super::session::DEFAULT_MIN_EFFECT;
use crate::llama::model::Synth;
use crate::settings::config::defaults;
use crate::settings::values::{Assignment, Span};
use crate::settings::{CellOptions, CellSettings, PairingChoice, Pattern, Plan, ReleaseOptions, SuiteOptions};

/// A model's quality has no noise, and a change of 5% in it would be a disaster.
pub const EFFECT_ON_QUALITY: f64 = 0.005;

/// What to measure and where to keep it. Each method stands for the flag of the command line that it names.
#[derive(Clone, Debug)]
#[must_use]
pub struct Settings {
    pub(super) suite: SuiteOptions,
    pub(super) releases: ReleaseOptions,
    pub(crate) cells: Vec<CellSettings>,
    pub(super) launcher: Option<PathBuf>,
    /// It goes into each commit to which it applies.
    pub(super) patch: Option<Arc<[u8]>>,
    /// What `status` shows of the call.
    pub(crate) command: String,
    pub(super) plan: OnceLock<Plan>,
}

impl Settings {
    /// Measures llama.cpp's generator on a synthetic model, in the repository at a path or URL.
    pub fn new(repo: impl Into<PathBuf>) -> Self {
        let suite = SuiteOptions { repo: repo.into(), ..defaults() };
        Self::of(suite, ReleaseOptions::default(), vec![CellSettings::default()])
    }

    pub(crate) fn of(suite: SuiteOptions, releases: ReleaseOptions, cells: Vec<CellSettings>) -> Self {
        Self { suite, releases, cells, launcher: None, patch: None, command: String::new(), plan: OnceLock::new() }
    }

    /// The smallest change that is looked for, unless the user names one.
    pub(crate) fn usual_min_effect(&self) -> f64 {
        let judges_quality = self.cells.iter().all(|cell| cell.outline().judges_quality());
        if judges_quality { EFFECT_ON_QUALITY } else { DEFAULT_MIN_EFFECT }
    }

    fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        Self { plan: OnceLock::new(), ..self }
    }

    fn in_each_cell(self, change: impl Fn(&mut CellOptions)) -> Self {
        self.changed(|settings| settings.cells.iter_mut().for_each(|cell| change(&mut cell.options)))
    }

    pub(crate) fn patched(self, patch: Option<Arc<[u8]>>) -> Self {
        self.changed(|settings| settings.patch = patch)
    }

    /// Names the `llamatrack` program, of this version, that launches each build and run.
    /// By default it is looked for on the `PATH`.
    pub fn launcher(self, program: impl Into<PathBuf>) -> Self {
        self.changed(|settings| settings.launcher = Some(program.into()))
    }

    /// Sets the results folder, as `--out` does.
    pub fn out(self, folder: impl Into<PathBuf>) -> Self {
        self.changed(|settings| settings.suite.out = folder.into())
    }

    /// Sets the folder for builds and synthetic models, as `--cache-dir` does.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        self.changed(|settings| settings.suite.cache.cache_dir = Some(folder.into()))
    }

    /// Uses no stored run, as `--fresh` does.
    pub fn fresh(self) -> Self {
        self.changed(|settings| settings.suite.fresh = true)
    }

    /// Chooses a built-in workload such as `llama-bench`, as `--workload` does.
    pub fn workload(self, name: &str) -> Self {
        self.changed(|settings| settings.cells.iter_mut().for_each(|cell| cell.kind = Some(name.to_owned())))
    }

    /// Adds a model's file, or its name on Hugging Face, as `--model` does.
    pub fn model(self, file: impl Into<PathBuf>) -> Self {
        let file = file.into();
        self.in_each_cell(|cell| cell.model.push(file.clone()))
    }

    /// Chooses a synthetic model such as `moe`, or a twin such as `like=my.gguf,layers=4`, as `--synth` does.
    pub fn synth(self, shape: &str) -> Result<Self, Error> {
        let synth: Synth = shape.parse().map_err(Error::Usage)?;
        Ok(self.in_each_cell(|cell| cell.synth = Some(synth.clone())))
    }

    /// Adds an argument for the program, as a word after `--` does.
    pub fn argument(self, word: &str) -> Self {
        self.in_each_cell(|cell| cell.extra.push(word.to_owned()))
    }

    /// Sets a variable for the program, as `--env` does.
    pub fn env(self, name: &str, value: &str) -> Self {
        self.in_each_cell(|cell| cell.env.push(Assignment { name: name.to_owned(), value: value.to_owned() }))
    }

    /// Sets the limit for one run, as `--timeout` does.
    pub fn timeout(self, limit: Duration) -> Self {
        self.in_each_cell(|cell| cell.timeout = Some(Span(limit)))
    }

    /// Chooses how two builds are run against each other, as `--pairing` does.
    pub fn pairing(self, choice: PairingChoice) -> Self {
        self.in_each_cell(|cell| cell.pairing = choice)
    }

    /// Builds each revision with a shell command, as `--build-cmd` does.
    pub fn build_command(self, script: &str) -> Self {
        self.in_each_cell(|cell| cell.build_cmd = Some(script.to_owned()))
    }

    /// Measures a shell command, as `--run-cmd` does.
    pub fn run_command(self, script: &str) -> Self {
        self.in_each_cell(|cell| cell.run_cmd = Some(script.to_owned()))
    }

    /// Defines a metric as the mean of group 1 over all matches in the output, as `--regex` does.
    pub fn regex(self, name: &str, pattern: &str) -> Result<Self, Error> {
        let pattern = Pattern::regex(name, pattern).map_err(Error::Usage)?;
        Ok(self.in_each_cell(|cell| {
            cell.regex.retain(|earlier| earlier.metric.name != name);
            cell.regex.push(pattern.clone());
        }))
    }

    /// Names a metric to judge by, as `--metric` does. Each call adds one.
    pub fn metric(self, name: &str) -> Self {
        self.in_each_cell(|cell| cell.metric.push(name.to_owned()))
    }

    /// Takes the metric for a rate or a score, as `--higher-is-better` does.
    pub fn higher_is_better(self) -> Self {
        self.in_each_cell(|cell| cell.higher_is_better = true)
    }
}
