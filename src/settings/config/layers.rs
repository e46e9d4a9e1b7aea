//! Lays a command's flags over the config file: flags override a workload, and a workload overrides the top.

use std::collections::HashMap;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use serde::de::DeserializeOwned;

use super::cells::{Kinds, is_workload_key};
use super::file::{Entry, File, Value};
use super::keys::{Keys, MERGED_BY_NAME, are_rivals};
use crate::record::cell;
use crate::settings::{CellOptions, CellSettings, UsageError, WrittenIn};

/// The two sources of one command's settings.
pub struct Layers {
    command: Command,
    /// Only what the user gave, without the defaults.
    given: ArgMatches,
    file: File,
}

impl Layers {
    pub fn new(command: Command, mut given: ArgMatches, file: File) -> Result<Self> {
        for id in command.get_arguments().map(|flag| flag.get_id().as_str()) {
            if given.value_source(id) == Some(ValueSource::DefaultValue) {
                given.try_clear_id(id)?;
            }
        }
        Ok(Self { command, given, file })
    }

    /// The command's arguments. The keys that a workload may set are left to `cells`.
    pub fn arguments<T: FromArgMatches + DeserializeOwned>(&self) -> Result<T> {
        let common = self.file.top.iter().filter(|entry| !is_workload_key(&entry.key));
        let mut arguments: T = self.read(&self.in_force(common)?)?;
        arguments.update_from_arg_matches(&self.given)?;
        Ok(arguments)
    }

    /// The cells that are `wanted`. `flags` are those that the user gave for all of them.
    pub fn cells(&self, wanted: &[String], flags: &CellOptions, kinds: &Kinds) -> Result<Vec<CellSettings>> {
        let (mut cells, mut seen) = (Vec::new(), HashMap::new());
        let has_own_command = flags.run_cmd.is_some() || flags.command.is_some();
        let folder_of =
            |flag: &Option<String>| Some(if flag.is_some() { ".".into() } else { self.file.folder.clone() });
        for draft in self.file.select(wanted, has_own_command, kinds)? {
            let mut entries = self.in_force(&draft.entries)?;
            let mut options = self.read::<CellOptions>(&entries)?.overridden_by(&self.given)?;
            let mut filled = draft.fill_flags(flags, &mut options)?;
            filled.extend(draft.args.iter().cloned());
            entries.extend(draft.entries.iter().filter(|entry| entry.key == "metrics").cloned());

            let name = cell::name(draft.workload.as_deref().or(draft.kind).unwrap_or("the cell"), draft.axes());
            let twin = seen.insert((draft.workload.clone(), draft.kind, entries, filled), name.clone());
            let warning = twin.map(|twin| {
                format!(
                    "{twin} and {name} measure the same thing; \
                     put the name of the axis, in braces, in a command or an argument"
                )
            });
            let is_off = |entry: &Entry| entry.key == "higher-is-better" && entry.value == Value::Switch(false);
            cells.push(CellSettings {
                is_lower_better: draft.entries.iter().any(is_off),
                written_in: WrittenIn { build: folder_of(&flags.build_cmd), run: folder_of(&flags.run_cmd) },
                axes: draft.axes().to_vec(),
                name: draft.workload,
                kind: draft.kind.map(String::from),
                args: draft.args,
                patterns: draft.patterns,
                unused_axis: warning,
                options,
            });
        }
        Ok(cells)
    }

    fn read<T: DeserializeOwned>(&self, entries: &[Entry]) -> Result<T, UsageError> {
        T::deserialize(Keys { flags: &self.command, entries, folder: &self.file.folder })
    }

    /// Those of `entries` that are this command's, and that none of the user's flags overrides or excludes.
    fn in_force<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Result<Vec<Entry>, UsageError> {
        let given = Vec::from_iter(self.command.get_arguments().filter(|flag| self.is_given(flag)));
        let mut kept: Vec<(&Arg, Entry)> = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.value != Value::Switch(false) || !self.is_switch(entry)) {
            let Some(flag) = self.flag(entry) else { continue };
            let is_overridden = self.is_given(flag) && !MERGED_BY_NAME.contains(&entry.key.as_str());
            let has_rival = given.iter().filter_map(|other| other.get_long()).any(|name| are_rivals(name, &entry.key));
            if is_overridden || has_rival || given.iter().any(|other| self.exclude_each_other(flag, other)) {
                continue;
            }
            if let Some((_, other)) = kept.iter().find(|(other, _)| self.exclude_each_other(flag, other)) {
                return Err(entry.error(format!("cannot be used with `{}`\nhint: remove one", other.key)));
            }
            kept.push((flag, entry.clone()));
        }
        Ok(kept.into_iter().map(|(_, entry)| entry).collect())
    }

    fn flag(&self, entry: &Entry) -> Option<&Arg> {
        self.command.get_arguments().find(|flag| flag.get_long() == Some(&entry.key))
    }

    fn is_switch(&self, entry: &Entry) -> bool {
        self.flag(entry).is_some_and(|flag| !flag.get_action().takes_values())
    }

    fn is_given(&self, flag: &Arg) -> bool {
        self.given.contains_id(flag.get_id().as_str())
    }

    fn exclude_each_other(&self, a: &Arg, b: &Arg) -> bool {
        self.command.get_arg_conflicts_with(a).contains(&b) || self.command.get_arg_conflicts_with(b).contains(&a)
    }
}
