//! Stores imported runs, each once.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::artifact::ProbedRepo;
use crate::git::Oid;
use crate::import::Found;
use crate::llama::era::Era;
use crate::record::{
    InvocationId, Purpose, Quirk, RevisionInfo, RevisionKind, Run, Sample, Setup, SetupText, SetupValues, Status,
    digest,
};
use crate::store::Store;

/// The runs that were read from one file.
pub struct ImportedFile {
    pub name: String,
    pub runs: Vec<Found>,
}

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
    let mut stored: HashSet<String> =
        rows.iter().flat_map(|row| &row.samples).filter_map(|sample| sample.imported.clone()).collect();
    let unknown = rows.iter().map(|row| &row.revision).filter(|revision| revision.kind == RevisionKind::Imported);
    let mut positions: HashMap<String, u64> =
        unknown.map(|revision| (revision.id.clone(), revision.position)).collect();
    let invocation = InvocationId::random();
    let mut runs = Vec::new();
    for file in files {
        let known = repo.and_then(|repo| look_up(repo, &file.runs));
        let mut repeats: HashMap<String, u32> = HashMap::new();
        for (index, found) in file.runs.iter().enumerate() {
            let identity = identity(found, &mut repeats);
            if !stored.insert(identity.clone()) {
                continue;
            }
            let Known { revision, quirks } = match &known {
                Some(known) => known[index].clone(),
                None => {
                    let id = found.commit.clone().unwrap_or(format!("{} run {} ({identity:.4})", file.name, index + 1));
                    let next = positions.len() as u64;
                    let position = *positions.entry(id.clone()).or_insert(next);
                    let (kind, subject) = (RevisionKind::Imported, found.subject.clone());
                    let revision = RevisionInfo { id, kind, position, subject, ..RevisionInfo::default() };
                    Known { revision, quirks: found.quirks.clone() }
                }
            };
            let note = if found.failure.is_some() { "as imported" } else { "" };
            let sample = Sample {
                invocation,
                purpose: Purpose::Imported,
                metrics: found.metrics.clone(),
                imported: Some(identity),
                ..Sample::new(found.failure.unwrap_or(Status::Ok), note)
            };
            runs.push(Run {
                revision,
                workload: found.workload.clone(),
                setup: setup(found, &file.name),
                quirks,
                sample,
            });
        }
    }
    let count = runs.len();
    if runs.iter().any(|run| run.revision.kind == RevisionKind::Commit) {
        store.set_origin(repo.and_then(|opened| opened.repo.web_address()))?;
    }
    store.append(runs)?;
    store.write_csv()?;
    Ok(count)
}

/// The file's name and spelling are left out, so a copy or a re-saved one is the same file.
fn identity(found: &Found, repeats: &mut HashMap<String, u32>) -> String {
    let content = match &found.identity {
        Some(identity) => identity.clone(),
        None => serde_json::json!([found.commit, found.workload, found.metrics]).to_string(),
    };
    let repeat = repeats.entry(content.clone()).and_modify(|count| *count += 1).or_default();
    digest([content, repeat.to_string()])
}

fn setup(found: &Found, file_name: &str) -> Setup {
    let text = SetupText {
        arguments: found.settings.clone(),
        build: "imported".into(),
        // A sheet is one machine's sweep. Logs come one to a file, and make a series together.
        machine: if found.is_from_sheet { format!("as in {file_name}") } else { String::new() },
        ..SetupText::default()
    };
    Setup::new(SetupValues { container: found.container, text_only: Some(text), ..SetupValues::default() })
}

/// One for each of `runs`, if the repository has all their commits.
fn look_up(opened: &ProbedRepo, runs: &[Found]) -> Option<Vec<Known>> {
    let repo = &opened.repo;
    let is_hash = |text: &&String| text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let resolve = |found: &Found| repo.resolve(found.commit.as_ref().filter(is_hash)?).ok();
    let ids: Vec<Oid> = runs.iter().map(resolve).collect::<Option<_>>()?;
    let positions = repo.positions(&ids).ok()?;
    let describe = |(id, position)| {
        let quirks = opened.probe(&repo.snapshot(id).ok()?, Era::of).quirks;
        Some(Known { revision: repo.describe(id, position).ok()?, quirks })
    };
    ids.into_iter().zip(positions).map(describe).collect()
}
