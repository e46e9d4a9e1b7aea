//! Turns the config file's workloads into cells: one for each combination of a matrix.

use std::sync::LazyLock;

use clap::Arg;
use globset::GlobBuilder;

use super::file::{Entry, File, Value, checked, spelled};
use super::keys::{MERGED_BY_NAME, are_rivals, flags_of};
use super::matrix::{self, Combination, MOST_CELLS};
use super::metrics;
use crate::record::{cell, did_you_mean, split_words};
use crate::settings::{CellOptions, Pattern, UsageError};

/// What a workload may set. At the top of the file, these are defaults for all workloads.
pub static WORKLOAD_KEYS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let flags = flags_of::<CellOptions>();
    let keys = ["kind", "args", "matrix", "metrics"].into_iter().chain(flags.get_arguments().filter_map(Arg::get_long));
    keys.map(String::from).collect()
});

/// An axis with the name of one of these keys sets that key, unless the key is given.
const SET_BY_AXES: &[&str] = &["model", "synth", "threads", "backend", "concurrency"];

/// The built-in workloads.
pub struct Kinds {
    pub names: Vec<&'static str>,
    /// The own name of the one that goes by a name.
    pub named: fn(&str) -> Option<&'static str>,
}

/// What the config file says of one cell.
pub struct Draft {
    /// The workload's name, or `None` where the kind names it.
    pub workload: Option<String>,
    combination: Combination,
    pub kind: Option<&'static str>,
    pub args: Vec<String>,
    pub patterns: Vec<Pattern>,
    /// All that it sets, with the matrix's values filled in.
    pub entries: Vec<Entry>,
}

pub fn is_workload_key(key: &str) -> bool {
    WORKLOAD_KEYS.iter().any(|known| known == key)
}

/// A workload's `kind`: a built-in workload's name, or `None` for the user's own.
fn kind(entry: &Entry, kinds: &Kinds) -> Result<Option<&'static str>, UsageError> {
    let text = entry.text()?;
    if ["custom", "command"].contains(&text.to_lowercase().as_str()) {
        return Ok(None);
    }
    (kinds.named)(text).map(Some).ok_or_else(|| entry.none_of(text, kinds.names.iter().copied()))
}

impl Draft {
    pub fn axes(&self) -> &[(String, String)] {
        &self.combination.axes
    }

    /// Fills each `{name}` in the commands and arguments that the user gave as `flags`, and returns what they became.
    /// Without a matrix, braces there mean nothing.
    pub fn fill_flags(&self, flags: &CellOptions, options: &mut CellOptions) -> Result<Vec<String>, UsageError> {
        let mut filled = Vec::new();
        if self.axes().is_empty() {
            return Ok(filled);
        }
        let mut fill = |text: &str, is_shell: bool| {
            let result = self.combination.fill_text(text, is_shell);
            result
                .inspect(|text| filled.push(text.clone()))
                .map_err(|problem| UsageError(format!("`{text}` {problem}")))
        };
        let commands = [
            (&mut options.run_cmd, &flags.run_cmd),
            (&mut options.build_cmd, &flags.build_cmd),
            (&mut options.monitor_cmd, &flags.monitor_cmd),
            (&mut options.prepare, &flags.prepare),
        ];
        for (command, given) in commands {
            if let Some(given) = given {
                *command = Some(fill(given, true)?);
            }
        }
        options.extra = flags.extra.iter().map(|word| fill(word, false)).collect::<Result<_, _>>()?;
        Ok(filled)
    }

    fn new(
        workload: Option<&str>,
        entries: &[Entry],
        combination: Combination,
        kinds: &Kinds,
    ) -> Result<Self, UsageError> {
        let mut cell = Self {
            workload: workload.map(String::from),
            combination,
            kind: None,
            args: Vec::new(),
            patterns: Vec::new(),
            entries: Vec::new(),
        };
        for entry in entries.iter().filter(|entry| entry.key != "matrix") {
            let entry = match (entry.key.as_str(), &entry.value) {
                // The line is split before it is filled, so that a value stays one word.
                ("args", Value::Text(line)) => {
                    let words = split_words(line).ok_or_else(|| entry.error("has a quote that is not closed"))?;
                    let words = Value::List(words.into_iter().map(Value::Text).collect());
                    cell.combination.fill(&entry.with("args", words))?
                }
                _ => cell.combination.fill(entry)?,
            };
            match entry.key.as_str() {
                "kind" => cell.kind = kind(&entry, kinds)?,
                "args" => cell.args = entry.words()?,
                "metrics" => cell.patterns = entry.table()?.iter().map(metrics::pattern).collect::<Result<_, _>>()?,
                _ => {}
            }
            cell.entries.push(entry);
        }
        let has_command = cell.kind.is_some() || cell.entries.iter().any(|entry| entry.key == "run-cmd");
        match entries.iter().find(|entry| entry.key == "kind") {
            Some(kind) if !has_command => Err(kind.error("is your own command, but there is none\nhint: add run-cmd")),
            _ => Ok(cell),
        }
    }
}

impl File {
    /// The cells of one workload, or of the top of the file alone.
    fn cells(&self, workload: Option<&Entry>, kinds: &Kinds) -> Result<Vec<Draft>, UsageError> {
        let keys = Vec::from_iter(WORKLOAD_KEYS.iter().map(String::as_str));
        let mut entries = workload.map_or(Ok(Vec::new()), |workload| {
            checked(workload.table()?, &keys).map_err(|error| self.misplaced(workload, error))
        })?;
        let is_in_force = |default: &&Entry| !entries.iter().any(|own| are_rivals(&own.key, &default.key));
        for default in Vec::from_iter(self.top.iter().filter(|entry| is_workload_key(&entry.key)).filter(is_in_force)) {
            match (entries.iter_mut().find(|own| own.key == default.key).map(|own| &mut own.value), &default.value) {
                (Some(Value::Table(own)), Value::Table(defaults)) if MERGED_BY_NAME.contains(&default.key.as_str()) => {
                    let further: Vec<Entry> = defaults
                        .iter()
                        .filter(|default| own.iter().all(|own| own.key != default.key))
                        .cloned()
                        .collect();
                    own.extend(further);
                }
                (Some(_), _) => {}
                (None, _) => entries.push(default.clone()),
            }
        }
        let axes = entries.iter().find(|entry| entry.key == "matrix").map_or(Ok(&[][..]), Entry::table)?.to_vec();
        for axis in axes.iter().filter(|axis| SET_BY_AXES.contains(&axis.key.as_str())) {
            let is_own_command = entries.iter().any(|entry| entry.key == "run-cmd");
            let is_used = |entry: &Entry| {
                entry.key == axis.key
                    || entry.words().is_ok_and(|words| words.concat().contains(&format!("{{{}}}", axis.key)))
            };
            if !is_own_command && axis.words().is_ok() && !entries.iter().any(is_used) {
                entries.retain(|entry| !are_rivals(&entry.key, &axis.key));
                entries.push(axis.with(&axis.key, Value::Text(format!("{{{}}}", axis.key))));
            }
        }
        let name = workload.map(|workload| workload.key.as_str());
        matrix::combinations(&axes)?
            .into_iter()
            .map(|combination| Draft::new(name, &entries, combination, kinds))
            .collect()
    }

    /// A key that is written below a workload's heading belongs to the workload, which people overlook.
    fn misplaced(&self, workload: &Entry, error: UsageError) -> UsageError {
        let is_for_the_top =
            |entry: &&Entry| self.top_keys.contains(&spelled(&entry.key)) && !is_workload_key(&spelled(&entry.key));
        let entry = workload.table().unwrap_or_default().iter().find(is_for_the_top);
        entry.map_or(error, |entry| entry.error("holds for all workloads\nhint: move it above the first [heading]"))
    }

    /// The cells that `wanted` names: the file's by name or glob, or else built-in workloads.
    /// With none wanted, all of the file's, unless the user `has_own_command`.
    pub fn select(&self, wanted: &[String], has_own_command: bool, kinds: &Kinds) -> Result<Vec<Draft>, UsageError> {
        let mut defined = Vec::new();
        for workload in &self.workloads {
            if !cell::is_name(&workload.key) {
                return Err(workload.error("cannot name a workload\nhint: use letters, digits, - and _"));
            }
            defined.extend(self.cells(Some(workload), kinds)?);
            if defined.len() > MOST_CELLS {
                return Err(workload
                    .error(format!("takes the suite past its limit of {MOST_CELLS} cells\nhint: split the file")));
            }
        }
        if wanted.is_empty() {
            return if defined.is_empty() || has_own_command { self.cells(None, kinds) } else { Ok(defined) };
        }
        let (mut is_chosen, mut built_in) = (vec![false; defined.len()], Vec::new());
        for text in wanted {
            // Brackets are part of a cell's name, so only `*` and `?` are special.
            let mut pattern = String::new();
            for mark in text.chars() {
                pattern += &if "*?".contains(mark) { mark.into() } else { globset::escape(&mark.to_string()) };
            }
            let glob =
                GlobBuilder::new(&pattern).backslash_escape(false).build().ok().map(|glob| glob.compile_matcher());
            let matches = |each: &Draft| {
                let workload = each.workload.as_deref().unwrap_or_default();
                glob.as_ref()
                    .is_some_and(|glob| glob.is_match(workload) || glob.is_match(cell::name(workload, each.axes())))
            };
            is_chosen.iter_mut().zip(&defined).for_each(|(is_chosen, cell)| *is_chosen |= matches(cell));
            if !defined.iter().any(matches) {
                let mut known = Vec::from_iter(self.workloads.iter().map(|workload| workload.key.as_str()));
                known.extend(&kinds.names);
                let unknown =
                    || UsageError(format!("there is no workload `{text}`\nhint: {}", did_you_mean(text, known)));
                let kind = (kinds.named)(text).ok_or_else(unknown)?;
                if !built_in.contains(&kind) {
                    built_in.push(kind);
                }
            }
        }
        let mut cells: Vec<Draft> =
            defined.into_iter().zip(is_chosen).filter_map(|(cell, is_chosen)| is_chosen.then_some(cell)).collect();
        for kind in built_in {
            cells.extend(self.cells(None, kinds)?.into_iter().map(|cell| Draft { kind: Some(kind), ..cell }));
        }
        Ok(cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_word_in_every_key_that_a_shell_runs() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("suite.toml");
        let kinds = Kinds { names: Vec::new(), named: |_| None };
        for key in ["prepare", "build-cmd", "run-cmd", "monitor-cmd"] {
            std::fs::write(&path, format!("{key} = 'cat {{v}}'\nmatrix.v = ['a; b']\n")).unwrap();
            let cells = File::read(&path, &[key, "matrix"]).unwrap().select(&[], false, &kinds).unwrap();
            let code = cells[0].entries[0].text().unwrap();
            assert!(code.ends_with(r#"; cat "$matrix_0""#), "{key}: {code}");
        }
    }
}
