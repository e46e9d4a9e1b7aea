//! `llamatrack cache`.

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::json;

use super::exit::DONE;
use super::output::Output;
use crate::artifact::cache::{BUILDS, CLONES, Cache, MODELS, OBJECTS};
use crate::artifact::toolchain::Toolchain;
use crate::report::columns;
use crate::settings::CacheOptions;
use crate::system::process::Cancel;

/// Show the cache's size and hit rate, or trim it
#[derive(clap::Args, Debug)]
#[command(
    after_help = "Examples:\n  llamatrack cache\n  llamatrack cache --trim 2GB\n\nWhat a running command uses is never removed."
)]
pub struct Args {
    /// Remove the least recently used entries down to this size [default: --cache-limit]
    #[arg(long, value_name = "SIZE", num_args = 0..=1)]
    trim: Option<Option<ByteSize>>,
    /// Remove all builds, objects and models
    #[arg(long, conflicts_with = "trim")]
    clear: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cache: CacheOptions,
}

pub fn run(args: Args) -> Result<u8> {
    let cache = Cache::open(&args.cache.dir()?, args.cache.cache_limit.as_u64(), Cancel::default())?;
    let goal = match args.trim {
        Some(Some(size)) => Some(size.as_u64()),
        Some(None) => Some(cache.limit),
        None if args.clear => Some(0),
        None => None,
    };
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
    let [total, limit] = [total, cache.limit].map(|bytes| ByteSize(bytes).display().si());
    let freed = freed.map(|bytes| format!("; {} freed", ByteSize(bytes).display().si())).unwrap_or_default();
    let text = format!("{}: {total} of {limit}{freed}\n{}", cache.root().display(), columns(lines, &[1]));
    Output::new(text, json, DONE).show(args.json)
}
