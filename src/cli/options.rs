//! The flags that measuring commands share, and how they become a plan.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;

use super::values::{duration, percentage};
use crate::bench::{Kind, Pattern, Workload};
use crate::config::{BuildPlan, Plan, UsageError};
use crate::driver::USUAL_THREADS;
use crate::driver::referee::{Budget, Terms};
use crate::llama::Tool;
use crate::llama::backend::Backend;
use crate::llama::flags;
use crate::llama::model::Shape;
use crate::llama::recipe::BuildSystem;
use crate::process::{Cores, platform};
use crate::record::metric::{self, Metric};

pub const DEFAULT_OUT: &str = "llamatrack-results";

#[derive(clap::Args, Clone, Debug)]
pub struct CacheOptions {
    /// Where builds and synthetic models are kept [default: llamatrack in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "LLAMATRACK_CACHE_DIR", hide_env_values = true)]
    cache_dir: Option<PathBuf>,
    /// The size beyond which the least recently used entries go
    #[arg(long, value_name = "SIZE", default_value = "20GB", env = "LLAMATRACK_CACHE_LIMIT")]
    pub cache_limit: ByteSize,
}

impl CacheOptions {
    pub fn dir(&self) -> Result<PathBuf> {
        let default = || Some(dirs::cache_dir()?.join("llamatrack"));
        self.cache_dir.clone().or_else(default).context("there is no home folder for the cache\nhint: pass --cache-dir")
    }
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// The repository, which is only read; a URL is cloned into the cache
    #[arg(long, value_name = "PATH|URL", default_value = ".")]
    pub repo: PathBuf,
    /// The results folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    /// Show what would be done, and do nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Try again the commits that failed in this results folder
    #[arg(long)]
    retry_failed: bool,
    /// Makes the order of runs repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// The program to measure
    #[arg(long, value_name = "NAME", default_value = "main", help_heading = "Running", conflicts_with = "run_cmd")]
    workload: Tool,
    /// A model; repeat it for other containers, and each commit gets the one that it reads
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    model: Vec<PathBuf>,
    /// The synthetic model: tiny, deep, wide, small, 1b, 7b, or any of width=N,layers=N,vocab=N,type=T [default: deep]
    #[arg(long, value_name = "SHAPE", help_heading = "Running")]
    pub synth: Option<Shape>,
    /// Threads for llama.cpp [default: 4, or one fewer than the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Running")]
    threads: Option<u16>,
    /// Give runs these cores, such as 4-7, and let a sweep build on the others meanwhile (Linux)
    #[arg(long, value_name = "CPUS", help_heading = "Running")]
    pin: Option<Cores>,
    /// The limit for one run [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = duration, help_heading = "Running")]
    pub timeout: Option<Duration>,
    /// Arguments for the program, which override the fixed ones
    #[arg(last = true, value_name = "EXTRA ARGS", help_heading = "Running")]
    extra: Vec<String>,

    /// The back end to build for and run on [default: the commit's own]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = "Building")]
    backend: Option<Backend>,
    /// The build system to use wherever a commit has it [default: one that the whole range has]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = "Building", conflicts_with = "build_cmd")]
    build_system: Option<BuildSystem>,
    /// An option for make or CMake; may be repeated
    #[arg(
        long,
        value_name = "NAME=VALUE",
        allow_hyphen_values = true,
        help_heading = "Building",
        conflicts_with = "build_cmd"
    )]
    build_option: Vec<String>,
    /// The limit for one build
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = duration, help_heading = "Building")]
    build_timeout: Duration,
    /// Compile every commit in full, and keep no build
    #[arg(long, help_heading = "Building")]
    no_cache: bool,
    #[command(flatten, next_help_heading = "Building")]
    cache: CacheOptions,

    /// Your own build command, run by sh in the commit's tree
    #[arg(long, value_name = "CMD", help_heading = "Any project")]
    build_cmd: Option<String>,
    /// Your own command to measure, run by sh in the commit's tree
    #[arg(long, value_name = "CMD", help_heading = "Any project")]
    run_cmd: Option<String>,
    /// A metric of your own: the mean of group 1 over all matches in the output; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", help_heading = "Any project")]
    regex: Vec<Pattern>,
    /// The metric to judge by [default: the first --regex, else token_ms, or wall_s with --run-cmd]
    #[arg(long, value_name = "NAME", help_heading = "Any project")]
    metric: Option<String>,
    /// The metric is a rate or a score, not a cost
    #[arg(long, help_heading = "Any project")]
    higher_is_better: bool,
}

#[derive(clap::Args, Clone, Debug)]
pub struct Judging {
    /// The smallest change that is sure to be found
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    min_effect: f64,
    /// Stop after this long, such as 90s, 20m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    budget: Option<Duration>,
}

impl Judging {
    /// `builds` and `runs` are the limits where there is no `--budget`.
    pub fn terms(&self, metric: Metric, builds: usize, runs: usize) -> Result<Terms> {
        if self.min_effect < 1e-5 {
            bail!(UsageError(
                "--min-effect must be at least 0.001: no number of runs can rule out every change".into()
            ));
        }
        Ok(Terms { metric, min_effect: self.min_effect, budget: Budget::new(self.budget, builds, runs), resume: true })
    }
}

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
    pub fn plan(&self) -> Result<Plan> {
        if self.run_cmd.is_none() && self.extra.iter().any(|word| word == "-m" || word == "--model") {
            bail!(UsageError(
                "give the model before `--`, as --model FILE, so that it can be matched to commits".into()
            ));
        }
        let names: Vec<&str> = self.regex.iter().map(|pattern| pattern.name.as_str()).collect();
        if let Some(index) = (1..names.len()).find(|index| names[..*index].contains(&names[*index])) {
            bail!(UsageError(format!("two --regex are named {}; give each its own name", names[index])));
        }
        let all_but_one = std::thread::available_parallelism().map_or(1, usize::from) - 1;
        let free_cores = self.pin.as_ref().map_or(all_but_one, |cores| cores.0.len());
        let workload = Workload {
            name: if self.run_cmd.is_some() { "custom" } else { self.workload.name() }.into(),
            kind: self.run_cmd.clone().map_or(Kind::Llama(self.workload), Kind::Command),
            threads: self.threads.map_or(free_cores.clamp(1, USUAL_THREADS), usize::from),
            backend: self.backend,
            extra: self.extra.clone(),
            patterns: self.regex.clone(),
            timeout: self.timeout.unwrap_or(Duration::from_secs(300)),
            cores: self.pin.clone(),
        };
        Ok(Plan {
            repo: self.repo.clone(),
            out: self.out.clone(),
            cache_dir: self.cache.dir()?,
            cache_limit: self.cache.cache_limit.as_u64(),
            no_cache: self.no_cache,
            workload,
            default_threads: self.threads.is_none()
                && self.pin.is_none()
                && flags::value_of(&self.extra, "-t").is_none(),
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

    /// The metric to judge by. A name that no run can give is refused before anything is built.
    pub fn metric(&self) -> Result<Metric> {
        let own = self.regex.iter().map(|pattern| pattern.name.as_str());
        let fallback = if self.run_cmd.is_some() { metric::WALL_S } else { metric::TOKEN_MS };
        let name = self.metric.as_deref().or(own.clone().next()).unwrap_or(fallback);
        let known: Vec<&str> =
            own.chain(metric::OF_TIMING_LINES).chain(metric::OF_ANY_PROCESS).chain([metric::FAILURE]).collect();
        let is_bench_test =
            self.workload == Tool::Bench && (name.ends_with(metric::TOKEN_MS) || name.ends_with(metric::TOKENS_PER_S));
        if !known.contains(&name) && !is_bench_test {
            bail!(UsageError(format!(
                "there is no metric `{name}`\nhint: define it with --regex, or use one of {}",
                known.join(", ")
            )));
        }
        let usual = Metric::named(name);
        Ok(Metric { higher_is_better: usual.higher_is_better || self.higher_is_better, ..usual })
    }
}
