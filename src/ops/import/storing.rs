//! Stores imported runs, each once.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::found::{Found, ImportedFile};
use super::revisions::{self, Ages, Key};
use super::{folder, side_figures};
use crate::artifact::ProbedRepo;
use crate::llama::era::Era;
use crate::record::metric::Metric;
use crate::record::{
    InvocationId, Purpose, Quirk, RevisionInfo, RevisionKind, Run, Sample, Setup, SetupText, SetupValues, Status,
    digest,
};
use crate::store::Store;
use crate::system::git::{Oid, Repo};
use crate::system::git::{is_hash, tag_number};

/// A run takes several times the memory on its way into the journal that it takes afterwards.
const RUNS_AT_ONCE: usize = 4096;

/// A run's commit as the repository knows it.
#[derive(Clone)]
struct Known {
    revision: RevisionInfo,
    /// What its timing lines mean.
    quirks: Vec<Quirk>,
}

/// Stores the runs of `files`, and returns how many were new. With a repository that
/// knows all of a file's commits, they get its order, dates and subjects.
pub fn store(store: &mut Store, files: &[ImportedFile], repo: Option<&ProbedRepo>) -> Result<usize> {
    let rows = store.results.oldest_first();
    let stored: HashSet<String> =
        rows.iter().flat_map(|row| &row.samples).filter_map(|sample| sample.imported.clone()).collect();
    let unknown = rows.iter().map(|row| &row.revision).filter(|revision| revision.kind == RevisionKind::Imported);
    let mut positions: HashMap<String, u64> =
        unknown.map(|revision| (revision.id.clone(), revision.position)).collect();
    let known: Vec<_> = files.iter().map(|file| repo.and_then(|repo| look_up(repo, &file.runs))).collect();
    let new = new_runs(files, stored);
    let ids = ids(files, new.iter().filter(|new| known[new.file].is_none()));
    for key in Ages::of(revisions::keyed(files)).oldest_first() {
        if let Some(id) = ids.get(&key) {
            let next = positions.len() as u64;
            positions.entry(id.clone()).or_insert(next);
        }
    }

    let invocation = InvocationId::random();
    let machines: Vec<String> = files.iter().map(machine).collect();
    if new.iter().any(|new| known[new.file].is_some()) {
        store.set_origin(repo.and_then(|opened| opened.repo.web_address()))?;
    }
    store.define(defined_metrics(files).into_iter())?;
    let mut setups: HashMap<SetupValues, Setup> = HashMap::new();
    let (count, mut runs) = (new.len(), Vec::new());
    for NewRun { file, index, found, identity } in new {
        let Known { revision, quirks } = match &known[file] {
            Some(known) => known[index].clone(),
            None => {
                let id = &ids[&Key::of(file, found)];
                let position = found.for_import.as_ref().map_or(positions[id], |own| own.position);
                Known { revision: imported_revision(found, id, position), quirks: found.quirks.clone() }
            }
        };
        // Our own CSV tells what its timing lines meant, which depends on the program as well as on the commit.
        let quirks = if found.settings.contains_key("setup") { found.quirks.clone() } else { quirks };
        // Rows share one copy of a setup.
        let setup =
            setups.entry(setup(found, &machines[file])).or_insert_with_key(|values| Setup::new(values.clone())).clone();
        let sample = sample(found, identity, invocation);
        runs.push(Run { revision, workload: found.workload.clone(), setup, quirks, sample });
        if runs.len() == RUNS_AT_ONCE {
            store.append(std::mem::take(&mut runs))?;
        }
    }
    drop((ids, positions));
    store.append(runs)?;
    store.write_csv()?;
    Ok(count)
}

/// Each metric whose unit or direction a file gives, once, with its cell.
fn defined_metrics(files: &[ImportedFile]) -> Vec<(&str, &Metric)> {
    let mut metrics = BTreeMap::new();
    for found in files.iter().flat_map(|file| &file.runs) {
        for metric in found.for_import.iter().flat_map(|own| &own.metrics) {
            metrics.insert((found.workload.as_str(), &metric.name), metric);
        }
    }
    metrics.into_iter().map(|((workload, _), metric)| (workload, metric)).collect()
}

/// A run that is not stored yet, with the index of its file and its own index there.
struct NewRun<'a> {
    file: usize,
    index: usize,
    found: &'a Found,
    identity: String,
}

fn new_runs(files: &[ImportedFile], mut stored: HashSet<String>) -> Vec<NewRun<'_>> {
    let mut new = Vec::new();
    for (file, imported) in files.iter().enumerate() {
        let mut repeats: HashMap<String, u32> = HashMap::new();
        for (index, found) in imported.runs.iter().enumerate() {
            let identity = identity(found, &mut repeats);
            if stored.insert(identity.clone()) {
                new.push(NewRun { file, index, found, identity });
            }
        }
    }
    new
}

/// The file's name and spelling are left out, so a copy or a re-saved one is the same file.
fn identity(found: &Found, repeats: &mut HashMap<String, u32>) -> String {
    let content = match &found.identity {
        Some(identity) => identity.clone(),
        None => {
            // A paste that was imported before these were read is still the same paste.
            let mut metrics = found.metrics.clone();
            metrics.retain(|name, _| found.source.is_none() || !side_figures::NAMES.contains(&name.as_str()));
            serde_json::json!([found.commit, found.workload, metrics]).to_string()
        }
    };
    let repeat = repeats.entry(content.clone()).and_modify(|count| *count += 1).or_default();
    digest([content, repeat.to_string()])
}

/// The name under which each revision is stored. One with no commit gets a tag, since files may share a name.
fn ids<'a: 'b, 'b>(files: &[ImportedFile], runs: impl Iterator<Item = &'b NewRun<'a>>) -> HashMap<Key<'a>, String> {
    let mut ids = HashMap::new();
    for run in runs {
        let key = Key::of(run.file, run.found);
        ids.entry(key).or_insert_with(|| match key {
            Key::Named(commit) => commit.to_owned(),
            Key::Unnamed { file, line } => format!("{} line {line} ({:.4})", files[file].name, run.identity),
        });
    }
    ids
}

fn imported_revision(found: &Found, id: &str, position: u64) -> RevisionInfo {
    let subject = found.source.as_ref().map_or(&found.subject, |source| &source.caption).clone();
    let (id, kind) = (id.to_owned(), RevisionKind::Imported);
    RevisionInfo { id, kind, position, date: found.date, subject, ..RevisionInfo::default() }
}

fn sample(found: &Found, identity: String, invocation: InvocationId) -> Sample {
    let outcome = match &found.failure {
        Some(failure) => Sample::new(failure.status, &failure.reason),
        None => Sample::new(Status::Ok, ""),
    };
    let metrics = found.metrics.clone();
    let is_off_the_line = found.for_import.as_ref().is_some_and(|own| own.is_off_the_line);
    let purpose = if is_off_the_line { Purpose::Trial } else { Purpose::Imported };
    Sample { invocation, purpose, metrics, imported: Some(identity), ..outcome }
}

/// Logs come one to a file, and make a series together. But a sheet is one machine's
/// sweep, and a name such as `master` means another commit in another file.
fn machine(file: &ImportedFile) -> String {
    let is_own_series = |run: &Found| match (run.commit.as_deref(), &run.source) {
        (Some(folder::NO_COMMIT) | None, _) => false,
        (Some(_), None) => true,
        (Some(name), Some(_)) => !is_hash(name) && tag_number(name).is_none(),
    };
    if file.runs.iter().any(is_own_series) { format!("as in {}", file.name) } else { String::new() }
}

fn setup(found: &Found, machine: &str) -> SetupValues {
    let mut words = Vec::new();
    for (name, value) in found.all_settings().filter(|(_, value)| !value.is_empty()) {
        // Our own CSV has a whole setup in one cell.
        words.push(if name == "setup" { value.clone() } else { format!("{name}={value}") });
    }
    let text = SetupText {
        arguments: words.join(" "),
        build: "imported".into(),
        machine: machine.to_owned(),
        host: found.settings.get("machine").cloned().unwrap_or_default(),
        ..SetupText::default()
    };
    SetupValues { container: found.container, text_only: Some(text), ..SetupValues::default() }
}

/// A hash, or a build that has a tag. Any other name may mean something else in this repository.
fn resolve(repo: &Repo, found: &Found) -> Option<Oid> {
    let name = found.commit.as_deref()?;
    let is_tagged_build = tag_number(name).is_some() && repo.has_reference(name);
    if is_hash(name) || is_tagged_build { repo.resolve(name).ok() } else { None }
}

/// One for each of `runs`, if the repository has all their commits.
fn look_up(opened: &ProbedRepo, runs: &[Found]) -> Option<Vec<Known>> {
    let repo = &opened.repo;
    let ids: Vec<Oid> = runs.iter().map(|found| resolve(repo, found)).collect::<Option<_>>()?;
    let positions = repo.positions(&ids).ok()?;
    let describe = |(id, position)| {
        let quirks = opened.probe(&repo.snapshot(id).ok()?, Era::of).quirks;
        Some(Known { revision: repo.describe(id, position).ok()?, quirks })
    };
    ids.into_iter().zip(positions).map(describe).collect()
}
