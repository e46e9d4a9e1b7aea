//! `llamatrack status`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use indicatif::HumanDuration;
use serde::Deserialize;
use serde_json::json;

use super::exit::DONE;
use super::output::Output;
use crate::record::{counted, one_line};
use crate::settings::DEFAULT_OUT;
use crate::settings::values::path;
use crate::store::{Activity, Store};

/// Show the running command of a results folder, or its last one
#[derive(clap::Args, Debug, Deserialize)]
pub struct Args {
    /// The results folder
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
    if !Store::is_at(&args.out) {
        bail!("{} is no results folder\nhint: name the folder that the command was given as --out", args.out.display());
    }
    let activities = Activity::in_folder(&args.out);
    let Some(Activity { command, builds, runs, updated, is_running }) = activities.first() else {
        let json = json!({ "running": false, "command": null, "builds": 0, "runs": 0 });
        return Output::new("no command has left its state in this folder".into(), json, DONE).show(args.json);
    };
    let text = Vec::from_iter(activities.iter().map(describe)).join("\n");
    let json = json!({
        "running": is_running, "command": command, "builds": builds, "runs": runs, "updated": updated,
        "also_running": activities[1..],
    });
    let advice = match is_running {
        true => "wait, or run `report` on this folder to see what is known so far",
        false => "run `report` on this folder; if that command was cut short, running it again carries on",
    };
    Output::new(text, json, DONE).ending_with("", advice).show(args.json)
}

fn describe(activity: &Activity) -> String {
    format!(
        "{}: {}\n{} and {} made; last heard from {} ago",
        if activity.is_running { "running" } else { "not running" },
        one_line(&activity.command),
        counted(activity.builds, "build"),
        counted(activity.runs, "run"),
        HumanDuration(jiff::Timestamp::now().duration_since(activity.updated).unsigned_abs())
    )
}
