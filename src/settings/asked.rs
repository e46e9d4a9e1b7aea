//! One cell as it was asked for, and the rules that make a plan of it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::command::Command;
use super::config::defaults;
use super::{BuildPlan, CellOptions, CellPlan, OwnRequests, Pattern, Traffic, UsageError, WrittenIn};
use crate::llama::backend::Backend;
use crate::llama::flags;
use crate::llama::model::Synth;
use crate::record::metric::{DEVICE_MEM_MB, PEAK_RSS_KB};
use crate::record::split_words;
use crate::system::sensors::series::Cards;
use crate::system::sensors::{Driver, Sensors};

/// What reporters call the metrics of memory.
const MEMORY: &str = "memory";

/// A cell's options, and what only a workload of the config file can say.
#[derive(Clone, Debug)]
pub struct CellSettings {
    pub options: CellOptions,
    /// The workload's name, or `None` where its kind names it.
    pub name: Option<String>,
    pub axes: Vec<(String, String)>,
    pub kind: Option<String>,
    /// The arguments that those after `--` override.
    pub args: Vec<String>,
    /// Those of its `metrics` tables.
    pub patterns: Vec<Pattern>,
    /// The warning that an earlier cell differs from this one only in name.
    pub unused_axis: Option<String>,
    /// The file has `higher-is-better = false`, which no flag can say.
    pub is_lower_better: bool,
    pub written_in: WrittenIn,
}

impl Default for CellSettings {
    fn default() -> Self {
        Self {
            options: defaults(),
            name: None,
            axes: Vec::new(),
            kind: None,
            args: Vec::new(),
            patterns: Vec::new(),
            unused_axis: None,
            is_lower_better: false,
            written_in: WrittenIn::default(),
        }
    }
}

impl CellSettings {
    /// One cell for each command of a text that holds several.
    pub fn for_each_command(self) -> Vec<Self> {
        let commands = self.options.command.iter().flat_map(Command::each).collect::<Vec<_>>();
        if commands.len() < 2 {
            return vec![self];
        }
        let cell = |(number, command): (usize, Command)| {
            let mut cell = self.clone();
            cell.axes.push(("command".to_owned(), number.to_string()));
            cell.options.command = Some(command);
            cell
        };
        (1..).zip(commands).map(cell).collect()
    }

    /// Its plan, with the files of its `models`. Its data set is not read.
    pub fn plan(&self, models: Vec<PathBuf>) -> Result<CellPlan> {
        let options = &self.options;
        let names = Vec::from_iter(options.regex.iter().map(|pattern| &pattern.metric.name));
        if let Some(index) = (1..names.len()).find(|index| names[..*index].contains(&names[*index])) {
            bail!(UsageError(format!("two --regex are named {}; give each its own name", names[index])));
        }
        if options.run_cmd.as_ref().is_some_and(|script| script.trim().is_empty()) {
            bail!(UsageError(
                "run-cmd is empty, so only a shell's start would be timed\nhint: give the command".into()
            ));
        }
        let wrap = split_words(options.wrap.as_deref().unwrap_or_default())
            .ok_or(UsageError("--wrap has a quote that is not closed".into()))?;
        let mut plan = CellPlan { wrap, models, requests: self.own_requests()?, ..self.outline() };
        if !options.model.is_empty() && options.synth.is_some() {
            plan.warnings.push("--synth is left out, as --model is given too".into());
        }
        if let Some(command) = &options.command {
            if let Some(kind) = &self.kind {
                bail!(UsageError(format!("--command names its own program, so it cannot be for {kind}")));
            }
            // A dry run's plan lacks a model that would first have to be fetched or written.
            command.apply_to(&mut plan, !options.model.is_empty() || options.synth.is_some())?;
        }
        Ok(plan)
    }

    /// As much of its plan as needs no file and cannot fail.
    pub fn outline(&self) -> CellPlan {
        let options = &self.options;
        let (patterns, sensors) = (self.all_patterns(), self.sensors());
        let mut metrics = self.metrics(&patterns, &sensors).into_iter();
        CellPlan {
            name: self.name.clone(),
            axes: self.axes.clone(),
            kind: options.command.as_ref().map(|command| command.program.clone()).or(self.kind.clone()),
            run_command: options.run_cmd.clone(),
            arguments: match options.run_cmd {
                Some(_) => [&self.args[..], &options.extra].concat(),
                None => flags::overridden(&self.args, &options.extra),
            },
            has_default_arguments: !options.no_default_args,
            prepare: options.prepare.clone(),
            wrap: Vec::new(),
            is_elsewhere: false,
            warnings: Vec::new(),
            threads: options.threads.map(|threads| threads.0 as usize),
            variables: options.env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect(),
            timeout: options.timeout.map(|limit| limit.0),
            pairing: options.pairing,
            traffic: Traffic {
                requests: options.requests.0,
                streams: options.concurrency.0,
                prompt_words: options.prompt_words.0,
                tokens: options.max_tokens.0,
            },
            requests: OwnRequests::default(),
            sensors,
            patterns,
            metric: metrics.next(),
            further_metrics: metrics.collect(),
            higher_is_better: (options.higher_is_better || self.is_lower_better).then_some(options.higher_is_better),
            written_in: self.written_in.clone(),
            clone_code: None,
            models: Vec::new(),
            synth: match options.synth {
                Some(Synth::Llama(shape)) => Some(shape),
                Some(Synth::Twin(_)) | None => None,
            },
            build: BuildPlan {
                draft: None,
                command: options.build_cmd.clone(),
                system: options.build_system,
                backend: self.backend(),
                options: options.build_option.clone(),
                patch: None,
            },
        }
    }

    fn own_requests(&self) -> Result<OwnRequests> {
        let options = &self.options;
        let mut requests = options.request.as_deref().map(OwnRequests::read).transpose()?.unwrap_or_default();
        requests.route = options.route.or(requests.route);
        requests.duration = options.duration.map(|span| span.0);
        requests.turns = options.turns.map(|turns| turns.0).filter(|turns| *turns > 1);
        if requests.turns.is_some() && requests.wanted_route().is_some_and(|route| !route.generates()) {
            bail!(UsageError("embeddings and rankings hold no conversation\nhint: leave out --turns".into()));
        }
        Ok(requests)
    }

    fn backend(&self) -> Option<Backend> {
        self.options.backend.or(self.options.command.as_ref().and_then(|command| command.backend))
    }

    fn all_patterns(&self) -> Vec<Pattern> {
        let regexes = &self.options.regex;
        let is_overridden = |pattern: &Pattern| regexes.iter().any(|regex| regex.metric.name == pattern.metric.name);
        regexes.iter().chain(self.patterns.iter().filter(|pattern| !is_overridden(pattern))).cloned().collect()
    }

    /// `memory` is the process's and, where a sensor reads it, the card's.
    fn metrics(&self, patterns: &[Pattern], sensors: &Sensors) -> Vec<String> {
        let mut metrics = Vec::new();
        for name in &self.options.metric {
            let is_users_own = patterns.iter().any(|pattern| pattern.metric.name == *name);
            if is_users_own || !name.eq_ignore_ascii_case(MEMORY) {
                metrics.push(name.clone());
                continue;
            }
            metrics.push(PEAK_RSS_KB.to_owned());
            if sensors.drivers.iter().any(|driver| [Driver::Nvml, Driver::Amd].contains(driver)) {
                metrics.push(DEVICE_MEM_MB.to_owned());
            }
        }
        metrics
    }

    fn sensors(&self) -> Sensors {
        let options = &self.options;
        let has_chosen = !options.sensor.is_empty() || options.monitor_cmd.is_some();
        let implied = match self.backend() {
            _ if has_chosen => None,
            Some(Backend::Cuda) => Some(Driver::Nvml),
            Some(Backend::Hip) => Some(Driver::Amd),
            _ => None,
        };
        let chosen = Driver::value_variants().iter().copied().filter(|driver| options.sensor.contains(driver));
        let names: Vec<String> =
            options.devices.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect();
        Sensors {
            drivers: chosen.chain(implied).collect(),
            monitor: options.monitor_cmd.clone(),
            cards: if names.is_empty() { Cards::InUse } else { Cards::Named(names) },
            card_mb: options.card_memory.map(|memory| memory.0),
        }
    }
}
