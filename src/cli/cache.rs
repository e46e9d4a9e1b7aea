//! `llamatrack cache`.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::json;

use super::exit::DONE;
use super::output::Output;
use crate::artifact::cache::{BUILDS, CLONES, Cache, MODELS, OBJECTS};
use crate::artifact::toolchain::Toolchain;
use crate::report::columns;
use crate::runner::{Far, Stock};
use crate::settings::CacheOptions;
use crate::system::process::Cancel;
use crate::system::target::{Address, Target};

/// Show the cache's size and hit rate, or trim it
#[derive(clap::Args, Debug, Deserialize)]
#[command(
    after_help = "Examples:\n  llamatrack cache\n  llamatrack cache --trim 2GB\n\nWhat a running command uses is never removed."
)]
pub struct Args {
    /// Remove the least recently used entries down to this size [default: --cache-limit]
    #[arg(long, value_name = "SIZE", num_args = 0..=1)]
    #[serde(skip)]
    trim: Option<Option<ByteSize>>,
    /// Remove all builds, objects and models
    #[arg(long, conflicts_with = "trim")]
    #[serde(skip)]
    clear: bool,
    /// Show or trim what is kept on this target instead
    #[arg(long, value_name = "TARGET")]
    #[serde(skip)]
    on: Option<Address>,
    /// Takes `cache-dir` and `cache-limit` from this file [default: llamatrack.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    #[serde(skip)]
    json: bool,
    #[command(flatten)]
    cache: CacheOptions,
}

pub fn run(args: Args) -> Result<u8> {
    let limit = args.cache.cache_limit.as_u64();
    let goal = match args.trim {
        Some(Some(size)) => Some(size.as_u64()),
        Some(None) => Some(limit),
        None if args.clear => Some(0),
        None => None,
    };
    if let Some(address) = &args.on {
        return on_target(address, limit, goal)?.show(args.json);
    }
    let cache = Cache::open(&args.cache.dir()?, limit, Cancel::default())?;
    let freed = goal.map(|goal| cache.trim(goal)).transpose()?;
    let toolchain = Toolchain::detect();
    let compiles = cache
        .entries(OBJECTS)
        .iter()
        .map(|entry| toolchain.ccache_requests(&entry.path))
        .fold((0, 0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
    let parts = [
        ("builds", BUILDS, Some(cache.requests())),
        ("objects", OBJECTS, Some(compiles)),
        ("models", MODELS, None),
        ("clones", CLONES, None),
    ];
    let mut json = json!({ "dir": cache.root().to_string_lossy(), "limit_bytes": cache.limit, "freed_bytes": freed });
    let (mut lines, mut total) = (Vec::new(), 0);
    for (name, folder, requests) in parts {
        let bytes: u64 = cache.entries(folder).iter().map(|entry| entry.bytes).sum();
        total += bytes;
        json[name] = requests.map_or(
            json!({ "bytes": bytes }),
            |(hits, misses)| json!({ "bytes": bytes, "hits": hits, "misses": misses }),
        );
        let asked = requests.map(|(hits, misses)| (hits, hits + misses)).filter(|(_, asked)| *asked > 0);
        let rate = asked.map(|(hits, asked)| format!("{}% hits ({hits} of {asked})", 100 * hits / asked));
        lines.push(vec![name.to_owned(), ByteSize(bytes).display().si().to_string(), rate.unwrap_or_default()]);
    }
    json["bytes"] = total.into();
    let text = format!("{}: {}\n{}", cache.root().display(), summary(total, limit, freed), columns(lines, &[1]));
    Output::new(text, json, DONE).ending_with("", "to free space, add `--trim SIZE` or `--clear`").show(args.json)
}

fn on_target(address: &Address, limit: u64, goal: Option<u64>) -> Result<Output> {
    let cancel = &Cancel::default();
    let target = &Target::connect(address, cancel)?;
    let stock = Stock(Far { target, cancel, say: &|_| {} });
    let freed = goal.map(|goal| stock.trim(goal)).transpose()?;
    let (root, bytes) = (&target.facts.root, stock.bytes()?);
    let json =
        json!({ "host": target.to_string(), "dir": root, "limit_bytes": limit, "freed_bytes": freed, "bytes": bytes });
    Ok(Output::new(format!("{root} on {target}: {}\n", summary(bytes, limit, freed)), json, DONE))
}

fn summary(total: u64, limit: u64, freed: Option<u64>) -> String {
    let [total, limit] = [total, limit].map(|bytes| ByteSize(bytes).display().si());
    let freed = freed.map(|bytes| format!("; {} freed", ByteSize(bytes).display().si())).unwrap_or_default();
    format!("{total} of {limit}{freed}")
}
