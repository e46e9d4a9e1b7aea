//! How flags become a plan.

use anyhow::{Result, bail};

use super::interrupt::CANCEL;
use super::options::Options;
use super::progress::complain;
use crate::artifact::{ModelSupply, is_hub_model};
use crate::config::cells::Cell;
use crate::llama::backend::Backend;
use crate::llama::flags;
use crate::llama::model::Synth;
use crate::ops::Settings;
use crate::record::split_words;
use crate::settings::{BuildPlan, CellPlan, DEFAULT_TIMEOUT, OwnRequests, Pattern, Plan, Traffic, UsageError};
use crate::system::process::platform;
use crate::system::sensors::series::Cards;
use crate::system::sensors::{Driver, Sensors};
use crate::workload::load::dataset;

impl Options {
    /// What all of `cells` share comes from these flags.
    pub fn settings(&self, cells: Vec<CellPlan>) -> Result<Settings> {
        Ok(Settings::of(Plan {
            repo: self.repo.clone(),
            releases: self.releases,
            asset: self.asset.clone(),
            out: self.out.clone(),
            cache_dir: Some(self.cache.dir()?),
            cache_limit: self.cache.cache_limit.as_u64(),
            no_cache: self.no_cache,
            build_timeout: self.build_timeout,
            pin: self.pin.clone(),
            retry_failed: self.retry_failed,
            fresh: self.fresh,
            seed: self.seed,
            command: super::words::command_line(),
            launcher: Some(platform::own_path()?),
            cells,
        }))
    }

    /// `cell` holds what the config file can say and flags cannot.
    pub fn cell_plan(&self, cell: &Cell) -> Result<CellPlan> {
        let arguments = match self.run_cmd {
            Some(_) => [&cell.args[..], &self.extra].concat(),
            None => flags::overridden(&cell.args, &self.extra),
        };
        let wrap = split_words(self.wrap.as_deref().unwrap_or_default())
            .ok_or(UsageError("--wrap has a quote that is not closed".into()))?;
        let supply = ModelSupply::new(self.cache.dir()?, self.showing.dry_run, &CANCEL, &complain);
        let mut models = Vec::new();
        for given in &self.model {
            match given.to_str().filter(|name| is_hub_model(name)) {
                Some(name) => models.extend(supply.converted(name)?),
                None => models.push(given.clone()),
            }
        }
        let mut plan = CellPlan {
            name: cell.workload.clone(),
            axes: cell.axes().to_vec(),
            kind: cell.kind.map(String::from),
            run_command: self.run_cmd.clone(),
            arguments,
            has_default_arguments: !self.no_default_args,
            prepare: self.prepare.clone(),
            wrap,
            warnings: Vec::new(),
            threads: self.threads.map(usize::from),
            variables: self.env.iter().cloned().collect(),
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            pairing: self.pairing,
            traffic: Traffic {
                requests: self.requests,
                streams: self.concurrency,
                prompt_words: self.prompt_words,
                tokens: self.max_tokens,
            },
            requests: self.own_requests()?,
            sensors: self.sensors(),
            patterns: self.patterns(cell)?,
            metric: self.metric.first().cloned(),
            further_metrics: self.metric.iter().skip(1).cloned().collect(),
            higher_is_better: self.higher_is_better,
            models,
            synth: None,
            build: BuildPlan {
                command: self.build_cmd.clone(),
                system: self.build_system,
                backend: self.backend,
                options: self.build_option.clone(),
                patch: None,
            },
        };
        match &self.synth {
            Some(Synth::Llama(shape)) => plan.synth = Some(*shape),
            Some(Synth::Twin(request)) if plan.models.is_empty() => {
                plan.models.extend(supply.twin(request)?);
            }
            Some(Synth::Twin(_)) => bail!(UsageError("give --model or --synth like=MODEL, but not both".into())),
            None => {}
        }
        if let Some(command) = &self.command {
            if let Some(kind) = cell.kind {
                bail!(UsageError(format!("--command names its own program, so it cannot be for {kind}")));
            }
            command.apply_to(&mut plan)?;
        }
        supply.without_hub_arguments(plan)
    }

    fn own_requests(&self) -> Result<OwnRequests> {
        let mut requests = self.request.as_deref().map(OwnRequests::read).transpose()?.unwrap_or_default();
        requests.route = self.route.or(requests.route);
        requests.dataset = self.dataset.as_ref().map(|path| dataset::read(path, None)).transpose()?.map(Into::into);
        requests.duration = self.duration;
        requests.turns = self.turns.filter(|turns| *turns > 1);
        Ok(requests)
    }

    fn patterns(&self, cell: &Cell) -> Result<Vec<Pattern>> {
        let names: Vec<&str> = self.regex.iter().map(|pattern| pattern.metric.name.as_str()).collect();
        if let Some(index) = (1..names.len()).find(|index| names[..*index].contains(&names[*index])) {
            bail!(UsageError(format!("two --regex are named {}; give each its own name", names[index])));
        }
        let from_file = cell.patterns.iter().filter(|pattern| !names.contains(&pattern.metric.name.as_str()));
        Ok(self.regex.iter().chain(from_file).cloned().collect())
    }

    fn sensors(&self) -> Sensors {
        let has_chosen = !self.sensor.is_empty() || self.monitor_cmd.is_some();
        let implied = match self.backend {
            _ if has_chosen => None,
            Some(Backend::Cuda) => Some(Driver::Nvml),
            Some(Backend::Hip) => Some(Driver::Amd),
            _ => None,
        };
        let all = <Driver as clap::ValueEnum>::value_variants().iter().copied();
        let names: Vec<String> =
            self.devices.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect();
        Sensors {
            drivers: all.filter(|driver| self.sensor.contains(driver)).chain(implied).collect(),
            monitor: self.monitor_cmd.clone(),
            cards: if names.is_empty() { Cards::InUse } else { Cards::Named(names) },
            card_mb: self.card_memory,
        }
    }
}
