//! The flags that measuring commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use super::output::Showing;
use super::values::{MOST_TOKENS, assignment, between, duration, mebibytes, percentage};
use crate::artifact::cache::Cache;
use crate::llama::BuildSystem;
use crate::llama::assets::Channel;
use crate::llama::backend::Backend;
use crate::llama::model::Synth;
use crate::settings::Route;
use crate::settings::{Command, DEFAULT_OUT, PairingChoice, Pattern, Traffic, default_cache_dir};
use crate::system::process::{Cancel, Cores};
use crate::system::sensors::Driver;
use crate::workload::load::{MOST_REQUESTS, MOST_STREAMS};

const MOST_TURNS: u32 = 1000;

/// The flags that say where the cache is and how large it may grow.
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
        self.cache_dir.clone().map_or_else(default_cache_dir, Ok)
    }

    pub fn open(&self) -> Result<Cache> {
        Cache::open(&self.dir()?, self.cache_limit.as_u64(), Cancel::default())
    }
}

/// The flags that say what is built, run and measured.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// The repository, which is only read; a URL is cloned into the cache
    #[arg(long, value_name = "PATH|URL", default_value = ".")]
    pub repo: PathBuf,
    /// The results folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    pub out: PathBuf,
    #[command(flatten)]
    pub showing: Showing,
    /// Try again the commits that failed in this results folder
    #[arg(long)]
    pub retry_failed: bool,
    /// Use no stored run: measure everything again
    #[arg(long)]
    pub fresh: bool,
    /// Makes the order of runs repeatable
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// Defaults for these flags, and named workloads [default: llamatrack.toml, here or in --repo]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// main, llama-bench, server, perplexity, kl-divergence, batched-bench, sweep-bench, backend-ops, or the config file's by name or glob; may be repeated [default: all of the file's, else main]
    #[arg(long, value_name = "NAME", help_heading = "Running")]
    pub workload: Vec<String>,
    /// A model's file, or its name on Hugging Face; several are each measured, or if their containers differ, each commit gets the one that it reads
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    pub model: Vec<PathBuf>,
    /// The synthetic model: tiny, deep, wide, quick, moe, small, 1b, 7b, any of width=N,layers=N,vocab=N,type=T,kv-heads=N,experts=N,experts-used=N, or like=FILE|NAME,layers=N for a twin of a real model [default: quick]
    #[arg(long, value_name = "SHAPE", help_heading = "Running")]
    pub synth: Option<Synth>,
    /// Threads for llama.cpp [default: 4, or one fewer than the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Running")]
    pub threads: Option<u16>,
    /// Give runs these cores, such as 4-7, and let a sweep build on the others meanwhile (Linux)
    #[arg(long, value_name = "CPUS", help_heading = "Running")]
    pub pin: Option<Cores>,
    /// How two builds are run against each other
    #[arg(long, value_name = "HOW", default_value = "auto", ignore_case = true, help_heading = "Running")]
    pub pairing: PairingChoice,
    /// The limit for one run [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = duration, help_heading = "Running")]
    pub timeout: Option<Duration>,
    /// A variable for the program; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, help_heading = "Running")]
    pub env: Vec<(String, String)>,
    /// One of llama.cpp's programs with its arguments, as a bug report gives it
    #[arg(long, value_name = "LINE", help_heading = "Running", conflicts_with = "run_cmd")]
    pub command: Option<Command>,
    /// Leave out the workload's own arguments, such as -c and -ngl
    #[arg(long, help_heading = "Running")]
    pub no_default_args: bool,
    /// Run this by sh before each run, untimed
    #[arg(long, value_name = "CMD", help_heading = "Running")]
    pub prepare: Option<String>,
    /// Words in front of the program, such as 'numactl -N 0'
    #[arg(long, value_name = "CMD", help_heading = "Running")]
    pub wrap: Option<String>,
    /// Arguments for the program, which override the fixed ones
    #[arg(last = true, value_name = "EXTRA ARGS", help_heading = "Running")]
    pub extra: Vec<String>,

    /// Fetch prebuilt releases instead of building commits [default: github for build numbers outside a clone]
    #[arg(long, value_name = "FROM", ignore_case = true, help_heading = "Building")]
    pub releases: Option<Channel>,
    /// Take the release whose name holds this glob, such as 'cuda-13*' [default: the one for this system and --backend]
    #[arg(long, value_name = "PATTERN", help_heading = "Building")]
    pub asset: Option<String>,
    /// The back end to build for and run on [default: the commit's own]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = "Building")]
    pub backend: Option<Backend>,
    /// The build system to use wherever a commit has it [default: one that the whole range has]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = "Building", conflicts_with = "build_cmd")]
    pub build_system: Option<BuildSystem>,
    /// An option for make or CMake; may be repeated
    #[arg(
        long,
        value_name = "NAME=VALUE",
        allow_hyphen_values = true,
        help_heading = "Building",
        conflicts_with = "build_cmd"
    )]
    pub build_option: Vec<String>,
    /// The limit for one build
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = duration, help_heading = "Building")]
    pub build_timeout: Duration,
    /// Compile every commit in full, and keep no build
    #[arg(long, help_heading = "Building")]
    pub no_cache: bool,
    #[command(flatten, next_help_heading = "Building")]
    pub cache: CacheOptions,

    /// Your own build command, run by sh in the commit's tree
    #[arg(long, value_name = "CMD", help_heading = "Any project")]
    pub build_cmd: Option<String>,
    /// Your own command to measure, run by sh in the commit's tree
    #[arg(long, value_name = "CMD", help_heading = "Any project")]
    pub run_cmd: Option<String>,
    /// A metric of your own: the mean of group 1 over all matches in the output; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", help_heading = "Any project")]
    pub regex: Vec<Pattern>,
    /// A metric to judge by, `output`, or in a bisect `failure`; may be repeated [default: the first --regex, else every test of the workload, or wall_s with --run-cmd]
    #[arg(long, value_name = "NAME", help_heading = "Any project")]
    pub metric: Vec<String>,
    /// The metric is a rate or a score, not a cost
    #[arg(long, help_heading = "Any project")]
    pub higher_is_better: bool,

    /// Requests in each run of a server
    #[arg(long, value_name = "N", default_value_t = Traffic::DEFAULT.requests, value_parser = between(1, MOST_REQUESTS), help_heading = "Server")]
    pub requests: u32,
    /// How many are open at once
    #[arg(long, value_name = "N", default_value_t = Traffic::DEFAULT.streams, value_parser = between(1, MOST_STREAMS), help_heading = "Server")]
    pub concurrency: u32,
    /// The length of each prompt
    #[arg(long, value_name = "N", default_value_t = Traffic::DEFAULT.prompt_words, value_parser = between(1, MOST_TOKENS), help_heading = "Server")]
    pub prompt_words: u32,
    /// The length of each reply
    #[arg(long, value_name = "N", default_value_t = Traffic::DEFAULT.tokens, value_parser = between(1, MOST_TOKENS), help_heading = "Server")]
    pub max_tokens: u32,
    /// Your own requests: a JSON body, JSON Lines, or a curl line
    #[arg(long, value_name = "FILE", help_heading = "Server")]
    pub request: Option<PathBuf>,
    /// The route [default: the one that --request is for, else llama]
    #[arg(long, ignore_case = true, help_heading = "Server")]
    pub route: Option<Route>,
    /// Your own prompts: .jsonl, .json, .csv, .tsv, or text with one to a line
    #[arg(long, value_name = "FILE", help_heading = "Server")]
    pub dataset: Option<PathBuf>,
    /// Send requests for so long in each run, whatever their number
    #[arg(long, value_name = "SECONDS", value_parser = duration, help_heading = "Server")]
    pub duration: Option<Duration>,
    /// Make each request a conversation of so many turns, with the prompt cache on
    #[arg(long, value_name = "N", value_parser = between(1, MOST_TURNS), help_heading = "Server")]
    pub turns: Option<u32>,

    /// Read device memory and power; may be repeated [default: nvml with --backend cuda, amd with hip]
    #[arg(long, value_name = "NAME", ignore_case = true, value_delimiter = ',', help_heading = "Sensors")]
    pub sensor: Vec<Driver>,
    /// Runs beside each run, and prints samples as JSON Lines
    #[arg(long, value_name = "CMD", help_heading = "Sensors")]
    pub monitor_cmd: Option<String>,
    /// The cards that count, by number or UUID [default: those whose memory the run fills]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Sensors")]
    pub devices: Vec<String>,
    /// Each card's memory, such as 64GiB, where a monitor gives only the share in use
    #[arg(long, value_name = "SIZE", value_parser = mebibytes, help_heading = "Sensors")]
    pub card_memory: Option<f64>,
}

/// The flags of the commands that come to a verdict.
#[derive(clap::Args, Clone, Debug)]
pub struct Judging {
    /// The smallest change that is sure to be found [default: 5, or 0.5 in perplexity and KL divergence]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub min_effect: Option<f64>,
    /// Stop after this long, such as 90s, 20m or 2h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub budget: Option<Duration>,
}
