//! How flags become a cell's plan.

use std::time::Duration;

use anyhow::{Result, bail};

use super::options::Options;
use crate::bench::{Kind, Pattern, Traffic, Workload};
use crate::config::cells::Cell;
use crate::config::{BuildPlan, Plan, UsageError};
use crate::driver::USUAL_THREADS;
use crate::llama::backend::Backend;
use crate::llama::{Tool, flags};
use crate::process::{Cores, platform};
use crate::record::metric::{self, Metric};
use crate::record::{cell, did_you_mean};
use crate::sensors::series::Cards;
use crate::sensors::{Driver, Sensors};

const TIMEOUT: Duration = Duration::from_secs(300);

fn cores_beside(pinned: &Cores) -> Result<Cores> {
    let allowed = platform::allowed_cores().ok_or(UsageError("--pin works on Linux only".into()))?;
    if !pinned.0.is_subset(&allowed.0) || *pinned == allowed {
        bail!(UsageError(format!(
            "--pin must name some, but not all, of the cores that llamatrack may use: {allowed}"
        )));
    }
    Ok(Cores(&allowed.0 - &pinned.0))
}

impl Options {
    /// `cell` holds what the config file can say and flags cannot.
    pub fn plan(&self, cell: &Cell) -> Result<Plan> {
        let workload = self.workload_of(cell)?;
        Ok(Plan {
            repo: self.repo.clone(),
            out: self.out.clone(),
            cache_dir: self.cache.dir()?,
            cache_limit: self.cache.cache_limit.as_u64(),
            no_cache: self.no_cache,
            metric: self.metric_of(&workload)?,
            default_threads: self.threads.is_none()
                && self.pin.is_none()
                && flags::value_of(&workload.extra, "-t").is_none(),
            workload,
            models: self.model.clone(),
            synth: self.synth,
            build: BuildPlan {
                command: self.build_cmd.clone(),
                system: self.build_system,
                options: self.build_option.clone(),
                timeout: self.build_timeout,
                cores: self.pin.as_ref().map(cores_beside).transpose()?,
            },
            retry_failed: self.retry_failed,
            seed: self.seed,
        })
    }

    fn workload_of(&self, cell: &Cell) -> Result<Workload> {
        let kind_name =
            cell.kind.map_or(if self.run_cmd.is_some() { "custom" } else { Tool::Generator.name() }, Tool::name);
        let name = cell::name(cell.workload.as_deref().unwrap_or(kind_name), cell.axes());
        let (kind, extra) = match (&self.run_cmd, cell.kind) {
            (Some(_), Some(Tool::Generator | Tool::Bench)) => {
                bail!(UsageError(format!(
                    "{name} runs llama.cpp's {kind_name}, so it cannot take --run-cmd\nhint: leave out one of the two"
                )))
            }
            (Some(command), _) => (Kind::Command(command.clone()), [&cell.args[..], &self.extra].concat()),
            (None, tool) => (Kind::Llama(tool.unwrap_or(Tool::Generator)), flags::overridden(&cell.args, &self.extra)),
        };
        if self.run_cmd.is_none() && extra.iter().any(|word| word == "-m" || word == "--model") {
            bail!(UsageError(
                "give the model before `--`, as --model FILE, so that it can be matched to commits".into()
            ));
        }
        let all_but_one = std::thread::available_parallelism().map_or(1, usize::from) - 1;
        let free_cores = self.pin.as_ref().map_or(all_but_one, |cores| cores.0.len());
        let traffic = Traffic {
            requests: self.requests,
            streams: self.concurrency,
            prompt_words: self.prompt_words,
            tokens: self.max_tokens,
        };
        let mut env = self.env.clone();
        env.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Workload {
            name,
            kind,
            threads: self.threads.map_or(free_cores.clamp(1, USUAL_THREADS), usize::from),
            backend: self.backend,
            extra,
            env,
            patterns: self.patterns(cell)?,
            traffic: (cell.kind == Some(Tool::Server)).then_some(traffic),
            sensors: self.sensors(),
            keeps_output: self.metric.as_deref() == Some(metric::OUTPUT),
            timeout: self.timeout.unwrap_or(TIMEOUT),
            cores: self.pin.clone(),
        })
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
        let implied = match self.backend.filter(|_| self.sensor.is_empty() && self.monitor_cmd.is_none()) {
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

    /// The metric to judge by. A name that no run can give is refused before anything is built.
    fn metric_of(&self, workload: &Workload) -> Result<Metric> {
        let own = workload.patterns.iter().map(|pattern| &pattern.metric);
        let fallback = match (workload.traffic, workload.tool()) {
            (Some(_), _) => metric::TPOT_MS,
            (None, None) => metric::WALL_S,
            (None, Some(Tool::Bench)) if flags::value_of(&workload.extra, "-n") == Some("0") => metric::PROMPT_TOKEN_MS,
            (None, Some(_)) => metric::TOKEN_MS,
        };
        let own_names = own.clone().map(|metric| metric.name.as_str());
        let name = self.metric.as_deref().or(own_names.clone().next()).unwrap_or(fallback);
        let (is_bench, has_sensors) = (workload.tool() == Some(Tool::Bench), !workload.sensors.is_empty());
        let known: Vec<&str> = own_names
            .chain(metric::OF_LOAD.into_iter().filter(|_| workload.traffic.is_some()))
            .chain(metric::OF_TIMING_LINES)
            .chain(metric::OF_ANY_PROCESS)
            .chain(metric::OF_SENSORS.into_iter().filter(|_| has_sensors))
            .chain([metric::FAILURE])
            .chain((!is_bench).then_some(metric::OUTPUT))
            .collect();
        let is_bench_test = is_bench && (name.ends_with(metric::TOKEN_MS) || name.ends_with(metric::TOKENS_PER_S));
        let is_of_a_card = has_sensors && name.starts_with("device") && name.ends_with("_mem_mb");
        if !known.contains(&name) && !is_bench_test && !is_of_a_card {
            let hint = match name {
                _ if metric::OF_SENSORS.contains(&name) => "add --sensor or --monitor-cmd".to_owned(),
                _ if metric::OF_LOAD.contains(&name) => "it is a server's; choose one with --workload".to_owned(),
                _ => format!("define it with --regex, or {}", did_you_mean(name, known)),
            };
            bail!(UsageError(format!("there is no metric `{name}` in {}\nhint: {hint}", workload.name)));
        }
        let usual = own.clone().find(|metric| metric.name == name).cloned().unwrap_or_else(|| Metric::named(name));
        Ok(Metric { higher_is_better: usual.higher_is_better || self.higher_is_better, ..usual })
    }
}
