//! Finds the config file that applies to a call, and reads the call's settings from both.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use serde::de::DeserializeOwned;

use super::interrupt::{self, CANCEL};
use super::options::Options;
use super::output::Showing;
use super::progress::{Display, complain};
use super::words::command_line;
use crate::engine::{Event, Reporter};
use crate::ops::Settings;
use crate::settings::config::{self, File, Kinds, Layers, WORKLOAD_KEYS};
use crate::settings::{CellSettings, ReleaseOptions};
use crate::system::process::platform;
use crate::workload::{kind_named, kind_names};

/// The flag that names the config file, which is no key of it.
pub const CONFIG: &str = "config";

/// These commands learn from the file only where things are kept. No key may have `cache` clear a target, for one.
const OF_UPKEEP: [&str; 4] = ["status", "merge", "cache", "convert"];
const KEYS_OF_UPKEEP: [&str; 3] = ["out", "cache-dir", "cache-limit"];

/// One call of a command that reads the config file.
pub struct Call(Layers);

/// The flags of `command` that are keys of the config file.
pub fn keys_of(command: &Command) -> impl Iterator<Item = &Arg> {
    let reads_config = command.get_arguments().any(|flag| flag.get_long() == Some(CONFIG));
    let is_of_upkeep = OF_UPKEEP.contains(&command.get_name());
    let is_key = move |name: &str| if is_of_upkeep { KEYS_OF_UPKEEP.contains(&name) } else { name != CONFIG };
    command.get_arguments().filter(move |flag| reads_config && flag.get_long().is_some_and(is_key))
}

/// The file that `--config` names, or else the usual one, here or in the repository.
fn config_path(given: &ArgMatches) -> Option<PathBuf> {
    let path = |id: &str| given.try_get_one::<PathBuf>(id).ok().flatten().cloned();
    if let Some(named) = path(CONFIG) {
        return Some(named);
    }
    let mut usual = vec![PathBuf::from(config::NAME)];
    usual.extend(path("repo").map(|repo| repo.join(config::NAME)));
    let found = usual.into_iter().find(|path| path.is_file())?;
    complain(&format!("using {}", found.display()));
    Some(found)
}

/// Whether `command` has the flag `key` with `value` among its choices.
fn offers(command: &Command, key: &str, value: &str) -> bool {
    let choices = keys_of(command).filter(|flag| flag.get_long() == Some(key)).flat_map(Arg::get_possible_values);
    choices.into_iter().any(|choice| choice.matches(value, true))
}

impl Call {
    pub fn new(cli: &Command, matches: &ArgMatches) -> Result<Self> {
        let (mut command, mut given) = (cli.clone(), matches.clone());
        while let Some((name, inner)) = given.remove_subcommand() {
            (command, given) = (command.find_subcommand(name).cloned().unwrap_or_default(), inner);
        }
        let mut file = File::default();
        if let Some(path) = config_path(&given) {
            let mut keys = BTreeSet::from_iter(cli.get_subcommands().flat_map(keys_of).filter_map(Arg::get_long));
            keys.extend(WORKLOAD_KEYS.iter().map(String::as_str));
            file = File::read(&path, &Vec::from_iter(keys))?;
        }
        // Commands share some keys, and `format = "xlsx"` is for the one that can make it.
        file.top.retain(|entry| {
            let is_offered_by = |command| entry.text().is_ok_and(|value| offers(command, &entry.key, value));
            is_offered_by(&command) || !cli.get_subcommands().any(is_offered_by)
        });
        Layers::new(command, given, file).map(Self)
    }

    pub fn arguments<T: FromArgMatches + DeserializeOwned>(&self) -> Result<T> {
        self.0.arguments()
    }

    /// The settings, with each cell that is chosen.
    pub fn settings(&self, options: &Options, releases: &ReleaseOptions) -> Result<Settings> {
        let kinds = Kinds { names: kind_names(), named: kind_named };
        let cells = self.0.cells(&options.suite.workload, &options.cell, &kinds)?;
        let cells = cells.into_iter().flat_map(CellSettings::for_each_command).collect();
        Ok(Settings::of(options.suite.clone(), releases.clone(), cells))
    }
}

/// Takes over Ctrl-C, and works out the plan.
pub fn ready(settings: Settings, showing: Showing) -> Result<Settings> {
    interrupt::install()?;
    let (mut settings, display) = (settings.launcher(platform::own_path()?), Display::new());
    if settings.command.is_empty() {
        settings.command = command_line();
    }
    settings.work_out(showing.dry_run, &Reporter::new(&|event: &Event| display.on(event)), &CANCEL)?;
    Ok(settings)
}
