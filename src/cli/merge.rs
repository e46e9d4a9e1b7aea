//! `llamatrack merge`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::exit::DONE;
use super::output::Output;
use super::progress::complain;
use crate::record::{counted, quoted};
use crate::settings::DEFAULT_OUT;
use crate::settings::values::path;
use crate::store::Store;

/// Join results folders, such as a sweep's shards
#[derive(clap::Args, Debug, Deserialize)]
#[command(
    after_help = "Example:\n  llamatrack merge shard-* --out all && llamatrack report --out all\n\nMerging a folder again adds only what is new in it."
)]
pub struct Args {
    /// The results folders to take from; they are only read
    #[arg(value_name = "DIR", required = true)]
    #[serde(skip)]
    folders: Vec<PathBuf>,
    /// The folder to add them to
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    #[serde(deserialize_with = "path")]
    out: PathBuf,
    /// Takes `out` from this file [default: llamatrack.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let mut store = Store::open(&args.out)?;
    let before = store.results.run_count();
    args.folders.iter().try_for_each(|folder| store.merge(folder))?;
    store.write_csv()?;
    store.take_warnings().iter().for_each(|warning| complain(&format!("warning: {warning}")));
    let (added, csv) = (store.results.run_count() - before, store.csv_path());
    let mut text = format!("{} added; results are in {}", counted(added, "run"), csv.display());
    let mut missing = Vec::new();
    for ((range, count), indices) in store.results.missing_shards() {
        let names: Vec<String> = indices.iter().map(|index| format!("{index}/{count}")).collect();
        text += &format!("\nmissing or unfinished in {range}: shard {}", names.join(", "));
        missing.extend(names.iter().map(|name| json!({ "range": range, "shard": name })));
    }
    let advice = match missing.is_empty() {
        true => format!("`llamatrack report --out {}` charts them", quoted([args.out.to_string_lossy()])),
        false => "run the shards that are missing, and merge again".to_owned(),
    };
    Output::new(text, json!({ "runs": added, "missing_shards": missing, "csv": csv.to_string_lossy() }), DONE)
        .ending_with("", &advice)
        .show(args.json)
}
