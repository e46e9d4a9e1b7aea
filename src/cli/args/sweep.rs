//! The arguments of `llamatrack sweep`.

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::options::Options;
use crate::cli::values::{self, between, percentage};
use crate::cli::words::{Words, command_line, words_without};
use crate::history::Filter;
use crate::ops::Settings;
use crate::ops::sweep::{Cluster, ShardChoice, SweepRequest};
use crate::record::Shard;

const EXAMPLES: &str = "\
Examples:
  llamatrack sweep --from 2d64715ad --to ee0c40dd6
  llamatrack sweep --from b4000 --steps 20 --model my.gguf --workload llama-bench
  llamatrack sweep --from v1.0 --build-cmd make --run-cmd ./bench --regex 'step_ms=took (\\S+) ms'";

/// Measure a range of commits into results.csv
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The oldest commit [default: the first that takes the fixed arguments]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// The newest commit [default: HEAD]
    #[arg(long, value_name = "REV")]
    to: Option<String>,
    /// Runs of each commit
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    runs: u32,
    /// Also measure commits that touch none of llama.cpp's sources
    #[arg(long, conflicts_with = "paths")]
    all_commits: bool,
    /// Measure the commits that touch these paths; may be repeated
    #[arg(long, value_name = "GLOB")]
    paths: Vec<String>,
    /// Keep each Nth commit, and both ends
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "steps")]
    every: Option<u32>,
    /// Keep N evenly spaced commits, with both ends
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    steps: Option<u32>,
    /// Measure the releases in this folder, unpacked or not, in the order of their build numbers
    #[arg(long, value_name = "DIR", conflicts_with = "releases")]
    binaries: Option<PathBuf>,
    /// Measure only the working tree, with its uncommitted work
    #[arg(long, conflicts_with_all = ["from", "to", "binaries", "releases", "refine", "shard", "slurm", "since_last"])]
    worktree: bool,
    /// Where --repo is no repository, its files are measured in place, under this name [default: the time]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to", "binaries", "releases", "refine", "shard", "slurm", "since_last", "worktree"])]
    label: Option<String>,
    /// Start where the last whole sweep in --out ended; with none, at --from, or else at --to
    #[arg(long, conflicts_with = "refine")]
    since_last: bool,
    /// Measure part I of N, counted from 0, and a few reference commits; `merge` joins the parts
    #[arg(long, value_name = "I/N", value_parser = values::shard, conflicts_with = "refine")]
    shard: Option<ShardChoice>,
    /// Run N shards as a Slurm job array, wait for them and merge them
    #[arg(long, value_name = "N", value_parser = between(1, Shard::MOST), conflicts_with_all = ["shard", "refine", "since_last"])]
    slurm: Option<u32>,
    /// An option for sbatch, such as --partition=gpu; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Then bisect each step in the metric and in memory [default with it: --steps 40]
    #[arg(long)]
    refine: bool,
    /// Smaller steps are left out of the summary, and of --refine
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    min_effect: f64,
    #[command(flatten)]
    options: Options,
}

impl Args {
    fn request(&self, settings: Settings) -> SweepRequest {
        SweepRequest {
            from: self.from.clone(),
            to: self.to.clone(),
            runs: self.runs as usize,
            steps: self.steps.map(|steps| steps as usize),
            min_effect: self.min_effect,
            every: self.every.map(|stride| stride as usize),
            filter: Filter { all_commits: self.all_commits, paths: self.paths.clone() },
            binaries: self.binaries.clone(),
            worktree: self.worktree,
            label: self.label.clone(),
            since_last: self.since_last,
            shard: self.shard,
            refine: self.refine,
            command: command_line(),
            settings,
        }
    }

    fn cluster(&self) -> Option<Cluster> {
        let Words { flags, arguments } =
            words_without(&["--slurm", "--sbatch", "--out", "--json", "--dry-run", "--from", "--to"]);
        Some(Cluster { shards: self.slurm?, flags, arguments, sbatch_options: self.sbatch.clone() })
    }
}

pub fn run(args: Args, settings: Settings) -> Result<u8> {
    crate::cli::sweep::run(&args.request(settings), args.cluster(), args.options.showing)
}
