//! The options that each workload of the config file may set for itself.

use std::path::PathBuf;

use clap::{ArgMatches, FromArgMatches};
use serde::Deserialize;

use super::heading::{ANY_PROJECT, BUILD, JUDGE, METHOD, RUN, SENSORS, SERVER};
use crate::llama::BuildSystem;
use crate::llama::backend::Backend;
use crate::llama::model::Synth;
use crate::settings::values::{Assignment, CardMemory, Count, Span, models, path};
use crate::settings::{Command, MOST_REQUESTS, MOST_STREAMS, MOST_TOKENS, PairingChoice, Pattern, Route, Traffic};
use crate::system::sensors::Driver;

/// What one cell builds, runs and reads.
#[derive(clap::Args, Clone, Debug, Deserialize)]
pub struct CellOptions {
    /// The command from a bug report, as it is
    ///
    /// One of llama.cpp's programs with its variables and arguments, written for sh, cmd or PowerShell
    #[arg(long, value_name = "LINE", help_heading = RUN, conflicts_with = "run_cmd")]
    pub command: Option<Command>,
    /// A model's file [default: a synthetic one]
    ///
    /// Or its name on Hugging Face. Several are each measured, or if their containers differ, each commit gets the
    /// one that it reads
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    #[serde(deserialize_with = "models")]
    pub model: Vec<PathBuf>,
    /// The synthetic model: tiny, deep, wide, quick, moe, small, 1b or 7b, changed by any of
    /// width=N,layers=N,vocab=N,type=T,kv-heads=N,experts=N,experts-used=N; or like=FILE|NAME,layers=N for a twin of
    /// a real model [default: quick]
    #[arg(long, value_name = "SHAPE", help_heading = RUN)]
    pub synth: Option<Synth>,
    /// Threads for llama.cpp [default: 4, or one fewer than the cores]
    #[arg(long, value_name = "N", help_heading = RUN)]
    pub threads: Option<Count<1, 65_535>>,
    /// A variable for the program; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = RUN)]
    pub env: Vec<Assignment>,
    /// Leave out the workload's own arguments, such as -c and -ngl
    #[arg(long, help_heading = RUN)]
    pub no_default_args: bool,
    /// After `--`: arguments for the program, which override the workload's own
    #[arg(last = true, value_name = "EXTRA ARGS", help_heading = RUN)]
    pub extra: Vec<String>,

    /// How two builds are run against each other
    #[arg(long, value_name = "HOW", default_value = "auto", ignore_case = true, help_heading = METHOD)]
    pub pairing: PairingChoice,
    /// The limit for one run [default: what the first runs need, and at least 300]
    #[arg(long, value_name = "SECONDS", help_heading = METHOD)]
    pub timeout: Option<Span>,
    /// A shell command to run before each run; it is not timed
    #[arg(long, value_name = "CMD", help_heading = METHOD)]
    pub prepare: Option<String>,
    /// Words in front of the program, such as 'numactl -N 0'
    #[arg(long, value_name = "CMD", help_heading = METHOD)]
    pub wrap: Option<String>,

    /// What to judge, such as memory or token_ms
    ///
    /// A metric, `output`, or in a bisect `failure`; may be repeated [default: the first --regex, else every test of
    /// the workload, or wall_s with --run-cmd]
    #[arg(long, value_name = "NAME", help_heading = JUDGE)]
    pub metric: Vec<String>,
    /// A metric of your own: the mean of group 1 over all matches in the output; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", help_heading = JUDGE)]
    pub regex: Vec<Pattern>,
    /// The metric is a rate or a score, not a cost
    #[arg(long, help_heading = JUDGE)]
    pub higher_is_better: bool,

    /// cpu, cuda, metal, vulkan, hip, sycl or blas
    ///
    /// The back end to build for and run on; nvidia means cuda, and rocm hip [default: the commit's own]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = BUILD)]
    pub backend: Option<Backend>,
    /// The build system to use wherever a commit has it [default: one that the whole range has]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = BUILD, conflicts_with = "build_cmd")]
    pub build_system: Option<BuildSystem>,
    /// An option for make or CMake; may be repeated
    #[arg(long, value_name = "NAME=VALUE", allow_hyphen_values = true, help_heading = BUILD, conflicts_with = "build_cmd")]
    pub build_option: Vec<String>,

    /// Your own build command, run by sh in the commit's tree
    #[arg(long, value_name = "CMD", help_heading = ANY_PROJECT)]
    pub build_cmd: Option<String>,
    /// Your own command to measure, run by sh in the commit's tree
    #[arg(long, value_name = "CMD", help_heading = ANY_PROJECT)]
    pub run_cmd: Option<String>,

    /// Requests in each run of a server
    #[arg(long, value_name = "N", default_value = Traffic::DEFAULT.requests.to_string(), help_heading = SERVER)]
    pub requests: Count<1, MOST_REQUESTS>,
    /// How many requests are open at once
    #[arg(long, value_name = "N", default_value = Traffic::DEFAULT.streams.to_string(), help_heading = SERVER)]
    pub concurrency: Count<1, MOST_STREAMS>,
    /// The words in each prompt
    #[arg(long, value_name = "N", default_value = Traffic::DEFAULT.prompt_words.to_string(), help_heading = SERVER)]
    pub prompt_words: Count<1, MOST_TOKENS>,
    /// The tokens in each reply
    #[arg(long, value_name = "N", default_value = Traffic::DEFAULT.tokens.to_string(), help_heading = SERVER)]
    pub max_tokens: Count<1, MOST_TOKENS>,
    /// Your own requests: a JSON body, JSON Lines, or a curl line
    #[arg(long, value_name = "FILE", help_heading = SERVER)]
    #[serde(deserialize_with = "path")]
    pub request: Option<PathBuf>,
    /// The route [default: the one that --request or the server's flags are for, else llama]
    #[arg(long, ignore_case = true, help_heading = SERVER)]
    pub route: Option<Route>,
    /// Your own prompts: .jsonl, .json, .csv, .tsv, or text with one to a line
    #[arg(long, value_name = "FILE", help_heading = SERVER)]
    #[serde(deserialize_with = "path")]
    pub dataset: Option<PathBuf>,
    /// Send requests for so long in each run, whatever their number
    #[arg(long, value_name = "SECONDS", help_heading = SERVER)]
    pub duration: Option<Span>,
    /// Make each request a conversation of so many turns, with the prompt cache on
    #[arg(long, value_name = "N", help_heading = SERVER)]
    pub turns: Option<Count<1, 1000>>,

    /// Read device memory and power; may be repeated [default: nvml with --backend cuda, amd with hip]
    #[arg(long, value_name = "NAME", ignore_case = true, value_delimiter = ',', help_heading = SENSORS)]
    pub sensor: Vec<Driver>,
    /// Runs beside each run, and prints samples as JSON Lines
    #[arg(long, value_name = "CMD", help_heading = SENSORS)]
    pub monitor_cmd: Option<String>,
    /// The cards that count, by number or UUID [default: those whose memory the run fills]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = SENSORS)]
    pub devices: Vec<String>,
    /// Each card's memory, such as 64GiB, where a monitor gives only the share in use
    #[arg(long, value_name = "SIZE", help_heading = SENSORS)]
    pub card_memory: Option<CardMemory>,
}

impl CellOptions {
    /// Each flag that is `given` replaces its key's value. Where items have names, it replaces only its own.
    pub fn overridden_by(&self, given: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = self.clone();
        options.update_from_arg_matches(given)?;
        keep_others(&self.env, &mut options.env, |variable| &variable.name);
        keep_others(&self.regex, &mut options.regex, |pattern| &pattern.metric.name);
        keep_others(&self.build_option, &mut options.build_option, |option| option.split('=').next().unwrap_or(option));
        Ok(options)
    }
}

fn keep_others<T: Clone>(below: &[T], above: &mut Vec<T>, name: fn(&T) -> &str) {
    let is_overridden = |item: &T| above.iter().any(|other| name(other) == name(item));
    let others: Vec<T> = below.iter().filter(|item| !is_overridden(item)).cloned().collect();
    above.splice(..0, others);
}
