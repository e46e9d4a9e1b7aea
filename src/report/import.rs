//! What an import says: the runs, where their commits come from, what changed, and what was left out.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{columns, figure};
use crate::ops::import::changes::{Change, Changes, Mismatch};
use crate::ops::import::revisions::Basis;
use crate::ops::import::{Found, ImportedFile};
use crate::record::metric::{PROMPT_TOKEN_MS, TOKEN_MS, by_importance};
use crate::record::{Status, clipped, counted, percent, short, tidy};

const MOST_LISTED: usize = 50;
const MOST_LINES_NAMED: usize = 5;
const LONGEST_LABEL: usize = 40;

/// All that is said of an import.
pub struct ImportSummary<'a> {
    pub files: &'a [ImportedFile],
    pub changes: Changes<'a>,
}

impl<'a> ImportSummary<'a> {
    fn runs(&self) -> impl Iterator<Item = (&'a str, &'a Found)> + use<'a> {
        self.files.iter().flat_map(|file| file.runs.iter().map(|run| (file.name.as_str(), run)))
    }

    /// A line for each kind of thing that gave no figures.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for file in self.files {
            let mut lines: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
            for left_out in &file.left_out {
                lines.entry(&left_out.what).or_default().push(left_out.line);
            }
            for (what, lines) in lines {
                let mut named: Vec<String> = lines.iter().take(MOST_LINES_NAMED).map(usize::to_string).collect();
                if lines.len() > MOST_LINES_NAMED {
                    named.push("...".to_owned());
                }
                let place = if lines.len() == 1 { "line" } else { "lines" };
                warnings.push(format!(
                    "{}: not read: {} × {what} ({place} {})",
                    file.name,
                    lines.len(),
                    named.join(", ")
                ));
            }
        }
        warnings
    }

    /// The text for people. It ends with the count of runs and no line end, so that more can follow on that line.
    pub fn text(&self) -> String {
        let mut parts = vec![self.listing()];
        parts.extend(self.changes_text());
        let (count, failed) = (self.runs().count(), self.runs().filter(|(_, run)| run.failure.is_some()).count());
        let mut last = format!("{} read", counted(count, "run"));
        if failed > 0 {
            last += &format!(", {failed} with no figures");
        }
        if count > MOST_LISTED {
            last += &format!(" (the first {MOST_LISTED} are listed)");
        }
        parts.push(last);
        parts.join("\n\n")
    }

    /// The runs, under a heading for each commit and line that names it.
    fn listing(&self) -> String {
        let mut listed: Vec<(&str, &Found)> = self.runs().take(MOST_LISTED).collect();
        // The runs of a comparison's table alternate between its commits.
        let headings: Vec<String> = listed.iter().map(|(file, run)| self.heading(file, run)).collect();
        listed.sort_by_cached_key(|(file, run)| headings.iter().position(|first| *first == self.heading(file, run)));
        let mut parts = Vec::new();
        for group in listed.chunk_by(|a, b| self.heading(a.0, a.1) == self.heading(b.0, b.1)) {
            let row = |(_, run): &(&str, &Found)| {
                let mut cells = vec![self.test_name(run), figures(run)];
                if run.source.is_none() {
                    cells.insert(0, short(run.commit.as_deref().unwrap_or_default()).to_owned());
                }
                cells
            };
            parts.push(format!("{}\n{}", self.heading(group[0].0, group[0].1), columns(group.iter().map(row), &[])));
        }
        parts.join("\n")
    }

    fn heading(&self, file: &str, run: &Found) -> String {
        let Some(source) = &run.source else { return format!("{file}:") };
        let of_file = if self.files.len() > 1 { format!(" of {file}") } else { String::new() };
        match (&run.commit, source.commit_line) {
            (Some(commit), Some(line)) if line == run.line => {
                format!("{}, named beside its figures{of_file}:", short(commit))
            }
            (Some(commit), Some(line)) => format!("{}, named on line {line}{of_file}:", short(commit)),
            _ if source.role.is_none() => format!("no commit is named for line {}{of_file}:", source.line),
            _ => format!("no commit is named for \"{}\"{of_file}:", clipped(&source.caption, LONGEST_LABEL)),
        }
    }

    /// The workload, with the settings in which the listed runs of that workload differ.
    fn test_name(&self, run: &Found) -> String {
        let alike = || self.runs().take(MOST_LISTED).filter(|(_, other)| other.workload == run.workload);
        let mut words = vec![run.workload.clone()];
        for (name, value) in run.all_settings() {
            let differs = |other: &Found| match other.all_settings().find(|(other_name, _)| *other_name == name) {
                Some((_, other_value)) => other_value != value,
                None => run.settings.contains_key(name),
            };
            // A model's size follows from its name.
            let is_implied = ["size", "params", "model_size", "model_n_params"].contains(&name.as_str());
            if !is_implied && alike().any(|(_, other)| differs(other)) {
                words.push(format!("{name}={}", clipped(value, LONGEST_LABEL)));
            }
        }
        words.join(" ")
    }

    /// A side of a change: its commit, or else its caption, or else its place.
    fn side(&self, run: &Found) -> String {
        let caption = run.source.as_ref().map_or("", |source| &source.caption);
        if let Some(commit) = &run.commit {
            short(commit).to_owned()
        } else if !caption.is_empty() {
            format!("\"{}\"", clipped(caption, LONGEST_LABEL))
        } else {
            let file = self.runs().find(|(_, other)| std::ptr::eq(*other, run)).map_or("", |(file, _)| file);
            format!("{file} line {}", run.source_line())
        }
    }

    fn changes_text(&self) -> Vec<String> {
        let mut tables: Vec<(String, Vec<Vec<String>>)> = Vec::new();
        for change in self.changes.changes.iter().take(MOST_LISTED) {
            let order = if change.basis == Basis::Files { ", in the order given" } else { "" };
            let heading = format!("from {} to {}{order}:", self.side(change.runs.older), self.side(change.runs.newer));
            let row = self.change_cells(change);
            match tables.iter_mut().find(|(known, _)| *known == heading) {
                Some((_, rows)) => rows.push(row),
                None => tables.push((heading, vec![row])),
            }
        }
        let mut parts: Vec<String> =
            tables.into_iter().map(|(heading, rows)| format!("{heading}\n{}", columns(rows, &[2]))).collect();
        if !parts.is_empty() {
            parts.push("These are the pasted figures as they stand; they do not show how much is noise.".into());
        }
        let mismatch = |Mismatch { runs, settings }: &Mismatch<'_>| {
            let (older, newer) = (self.side(runs.older), self.side(runs.newer));
            format!("{older} and {newer} are not compared: they differ in {}", settings.join(", "))
        };
        let mismatches = BTreeSet::from_iter(self.changes.mismatches.iter().take(MOST_LISTED).map(mismatch));
        if !mismatches.is_empty() {
            parts.push(Vec::from_iter(mismatches).join("\n"));
        }
        parts
    }

    fn change_cells(&self, change: &Change<'_>) -> Vec<String> {
        let (run, older, newer) = (change.runs.newer, change.medians.older, change.medians.newer);
        let name = self.test_name(run);
        let name = match change.metric {
            _ if run.test.is_some() => name.trim_start_matches("llama-bench ").to_owned(),
            TOKEN_MS => format!("{name}, generation"),
            PROMPT_TOKEN_MS => format!("{name}, prompt"),
            _ => name,
        };
        let is_speed = change.metric.ends_with(TOKEN_MS);
        let (levels, size) = if is_speed {
            (format!("{} to {} tokens/s", figure(1000.0 / older), figure(1000.0 / newer)), older / newer - 1.0)
        } else {
            (format!("{} to {}", figure(older), figure(newer)), newer / older - 1.0)
        };
        let word = match (newer > older, is_speed) {
            _ if size.abs() < 0.0005 => "same",
            (true, true) => "slower",
            (false, true) => "faster",
            (true, false) => "worse",
            (false, false) => "better",
        };
        vec![name, levels, percent(size), word.to_owned()]
    }

    /// The JSON document. Its runs are made one at a time, since a large sheet's would not fit in memory together.
    pub fn json(&self, stored: Option<usize>) -> impl Serialize {
        let mut left_out = Vec::new();
        for file in self.files {
            left_out.extend(
                file.left_out.iter().map(|each| json!({ "file": file.name, "line": each.line, "what": each.what })),
            );
        }
        let changes = self.changes.changes.iter().map(|change| self.change_json(change)).collect();
        Document { runs: self.files, changes, left_out, stored }
    }

    fn change_json(&self, change: &Change<'_>) -> Value {
        json!({
            "previous": self.side(change.runs.older).trim_matches('"'),
            "commit": self.side(change.runs.newer).trim_matches('"'),
            "workload": change.runs.newer.workload,
            "settings": settings_json(change.runs.newer),
            "metric": change.metric,
            "before": tidy(change.medians.older),
            "after": tidy(change.medians.newer),
            "change": change.medians.newer / change.medians.older - 1.0,
            "order_known": change.basis != Basis::Files,
        })
    }
}

/// What `import --json` prints.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(serialize_with = "runs_json")]
    runs: &'a [ImportedFile],
    changes: Vec<Value>,
    left_out: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<usize>,
}

fn runs_json<S: Serializer>(files: &&[ImportedFile], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(files.iter().flat_map(|file| file.runs.iter().map(|run| run_json(&file.name, run))))
}

fn run_json(file: &str, run: &Found) -> Value {
    let (test, rate) = run.test.clone().unzip();
    json!({
        "metrics": run.metrics,
        "commit": run.commit,
        "file": file,
        "workload": run.workload,
        "test": test,
        "tokens_per_s": rate,
        "status": run.failure.as_ref().map_or(Status::Ok, |failure| failure.status),
        "settings": settings_json(run),
        "line": run.line,
        "commit_line": run.source.as_ref().map_or(Some(run.line), |source| source.commit_line),
    })
}

fn settings_json(run: &Found) -> Value {
    json!(BTreeMap::from_iter(run.all_settings().filter(|(_, value)| !value.is_empty())))
}

/// The figures that say most, or why there are none.
fn figures(run: &Found) -> String {
    if let Some(failure) = &run.failure {
        return format!("{}: {}", failure.status, clipped(&failure.reason, 60));
    }
    let mut names: Vec<&String> = run.metrics.keys().collect();
    names.sort_by_key(|name| by_importance(name));
    let mut words: Vec<String> = names.iter().map(|name| format!("{name} {}", figure(run.metrics[*name]))).collect();
    words.extend(run.test.as_ref().map(|(_, rate)| format!("{} tokens/s", figure(*rate))));
    words.join(", ")
}
