//! The arguments of `llamatrack sweep`.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use serde::Deserialize;

use crate::cli::call::{Call, ready};
use crate::cli::options::Options;
use crate::cli::words::{Words, command_line, words_without};
use crate::history::Filter;
use crate::ops::sweep::{Cluster, ShardChoice, SweepRequest};
use crate::ops::{DEFAULT_MIN_EFFECT, Settings};
use crate::record::Shard;
use crate::settings::ReleaseOptions;
use crate::settings::values::{Count, Percent, path, read_keys_by};

const EXAMPLES: &str = "\
Examples:
  llamatrack sweep --from 2d64715ad --to ee0c40dd6
  llamatrack sweep --from b4000 --steps 20 --model my.gguf --workload llama-bench
  llamatrack sweep --from v1.0 --build-cmd make --run-cmd ./bench --regex 'step_ms=took (\\S+) ms'";

/// Measure a range of commits into results.csv
#[derive(clap::Args, Debug, Deserialize)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The oldest revision
    ///
    /// The default is the first commit that takes the workload's own arguments
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// The newest revision [default: HEAD]
    ///
    /// Like the oldest, it is a hash, a build such as b4365, a date, a version line or a link
    #[arg(long, value_name = "REV")]
    to: Option<String>,
    /// Runs of each commit
    ///
    /// A row holds their median
    #[arg(long, value_name = "N", default_value = SweepRequest::RUNS.to_string())]
    runs: Count<1, 10_000>,
    /// Also measure commits that touch none of llama.cpp's sources
    #[arg(long, conflicts_with = "paths")]
    all_commits: bool,
    /// Measure the commits that touch these paths; may be repeated
    #[arg(long, value_name = "GLOB")]
    paths: Vec<String>,
    /// Keep each Nth commit, and both ends
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    every: Option<Count<1>>,
    /// Measure only N commits, evenly spaced
    ///
    /// Both ends are among them
    #[arg(long, value_name = "N")]
    steps: Option<Count<2>>,
    /// Measure the releases in this folder, unpacked or not, in the order of their build numbers
    #[arg(long, value_name = "DIR", conflicts_with = "releases")]
    #[serde(deserialize_with = "path")]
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
    #[arg(long, value_name = "I/N", conflicts_with = "refine")]
    shard: Option<ShardChoice>,
    /// Run N shards as a Slurm job array, wait for them and merge them
    #[arg(long, value_name = "N", conflicts_with_all = ["shard", "refine", "since_last"])]
    slurm: Option<Count<1, { Shard::MOST }>>,
    /// An option for sbatch, such as --partition=gpu; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Then find the commit of each change in speed or memory, the largest first [default with it: --steps 40]
    #[arg(long)]
    refine: bool,
    /// Smaller steps are left out of the summary, and of --refine
    #[arg(long, value_name = "PERCENT", default_value_t = Percent(DEFAULT_MIN_EFFECT))]
    min_effect: Percent,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    prebuilt: ReleaseOptions,
}

/// `I/N`.
impl FromStr for ShardChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
        });
        let usage = format!("expected I/N, with I from 0 to N-1 and N up to {}", Shard::MOST);
        numbers.filter(|Self { index, count }| index < count && *count <= Shard::MOST).ok_or(usage)
    }
}

read_keys_by!(parse: ShardChoice);

impl Args {
    fn request(&self, settings: Settings) -> SweepRequest {
        SweepRequest {
            from: self.from.clone(),
            to: self.to.clone(),
            runs: self.runs.0 as usize,
            steps: self.steps.map(|steps| steps.0 as usize),
            min_effect: self.min_effect.0,
            every: self.every.map(|stride| stride.0 as usize),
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
        Some(Cluster { shards: self.slurm?.0, flags, arguments, sbatch_options: self.sbatch.clone() })
    }
}

pub fn run(call: &Call) -> Result<u8> {
    let args: Args = call.arguments()?;
    let settings = ready(call.settings(&args.options, &args.prebuilt)?, args.options.showing)?;
    crate::cli::sweep::run(&args.request(settings), args.cluster(), args.options.showing)
}
