//! Makes a plan of the settings. Every operation comes through here, so the library and the command line agree.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::settings::Settings;
use crate::artifact::{ModelSupply, cell_for_each_model, is_hub_model};
use crate::engine::Reporter;
use crate::llama::model::Synth;
use crate::settings::{CellOptions, CellPlan, Plan, UsageError};
use crate::system::process::Cancel;
use crate::system::target::Target;
use crate::workload::load::dataset;

impl Settings {
    /// The plan that they stand for. It is worked out once, since that may fetch or write models.
    pub(crate) fn plan(&self, events: &Reporter<'_>) -> Result<&Plan> {
        self.work_out(false, events, &Cancel::default())
    }

    /// A dry run's plan lacks the models that would have to be fetched or written.
    pub(crate) fn work_out(&self, is_dry_run: bool, events: &Reporter<'_>, cancel: &Cancel) -> Result<&Plan> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let mut plan = Plan {
            target: self.suite.on.as_ref().map(|address| Target::connect(address, cancel)).transpose()?.map(Arc::new),
            launcher: self.launcher.clone(),
            command: self.command.clone(),
            ..self.suite.outline(&self.releases)
        };
        let say = |note: &str| events.note(note);
        let supply = ModelSupply::new(plan.cache_dir()?, is_dry_run, cancel, &say);
        for asked in &self.cells {
            let mut cell = asked.plan(models(&asked.options, &supply)?)?;
            if asked.options.model.is_empty()
                && plan.target.is_none()
                && let Some(lacking) = cell.models.iter().find(|model| !model.is_file())
            {
                bail!(UsageError(format!(
                    "the command's model, {}, is not here\nhint: give your copy as --model FILE, or use --synth",
                    lacking.display()
                )));
            }
            if let Some(path) = &asked.options.dataset {
                cell.requests.dataset = Some(dataset::read(path, None)?.into());
            }
            cell.is_elsewhere = plan.target.is_some();
            cell.build.patch = self.patch.clone();
            plan.cells.extend(cell_for_each_model(supply.without_hub_arguments(cell)?));
        }
        plan.no_cache |= plan.cells.iter().any(CellPlan::times_builds);
        if let Some(warning) = self.cells.iter().find_map(|cell| cell.unused_axis.as_ref()) {
            events.warn(warning);
        }
        Ok(self.plan.get_or_init(|| plan))
    }
}

/// The files of a cell's models. A twin, or a model on Hugging Face, is the cache's copy.
fn models(options: &CellOptions, supply: &ModelSupply<'_>) -> Result<Vec<PathBuf>> {
    if let Some(Synth::Twin(request)) = &options.synth {
        if !options.model.is_empty() {
            bail!(UsageError("give --model or --synth like=MODEL, but not both".into()));
        }
        return Ok(Vec::from_iter(supply.twin(request)?));
    }
    let mut files = Vec::new();
    for given in &options.model {
        match given.to_str().filter(|name| is_hub_model(name)) {
            Some(name) => files.extend(supply.converted(name)?),
            None => files.push(given.clone()),
        }
    }
    Ok(files)
}
