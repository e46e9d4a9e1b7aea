//! `llamatrack status`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use indicatif::HumanDuration;
use serde_json::json;

use super::exit::DONE;
use super::output::Output;
use crate::record::{counted, one_line};
use crate::settings::DEFAULT_OUT;
use crate::store::{Activity, Store};

/// Show the running command of a results folder, or its last one
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The results folder
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    if !Store::is_at(&args.out) {
        bail!("{} is no results folder\nhint: name the folder that the command was given as --out", args.out.display());
    }
    let running = Activity::is_running(&args.out);
    let Some(Activity { command, builds, runs, updated }) = Activity::of_latest_command(&args.out) else {
        let json = json!({ "running": running, "command": null, "builds": 0, "runs": 0 });
        return Output::new("no command has left its state in this folder".into(), json, DONE).show(args.json);
    };
    let text = format!(
        "{}: {}\n{} and {} made; last heard from {} ago",
        if running { "running" } else { "not running" },
        one_line(&command),
        counted(builds, "build"),
        counted(runs, "run"),
        HumanDuration(jiff::Timestamp::now().duration_since(updated).unsigned_abs())
    );
    let json = json!({ "running": running, "command": command, "builds": builds, "runs": runs, "updated": updated });
    Output::new(text, json, DONE).show(args.json)
}
