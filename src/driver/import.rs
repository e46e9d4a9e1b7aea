//! Stores imported runs, each once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::planner::SnapshotFiles;
use crate::git::Repo;
use crate::import::Found;
use crate::llama::era::Era;
use crate::llama::probe::{Memo, Tree};
use crate::record::{Commit, Quirk, Run, Sample, Setup, Status, digest};
use crate::store::Store;

const IMPORTED: &str = "imported";

/// Stores the runs of each named file, and returns how many were new. With a
/// repository that knows all of a file's commits, they get its order, dates and subjects.
pub fn store(store: &mut Store, files: &[(String, Vec<Found>)], repo: Option<&Repo>) -> Result<usize> {
    let rows = store.results.oldest_first();
    let mut stored: HashSet<String> =
        rows.iter().flat_map(|row| &row.samples).filter_map(|sample| sample.imported.clone()).collect();
    let earlier = rows.iter().filter(|row| row.setup.build == IMPORTED && row.commit.date.is_none());
    let mut positions: HashMap<String, u64> = earlier.map(|row| (row.commit.id.clone(), row.commit.position)).collect();
    let mut runs = Vec::new();
    for (name, found) in files {
        let known = repo.and_then(|repo| look_up(repo, found));
        let mut repeats: HashMap<String, u32> = HashMap::new();
        for (index, found) in found.iter().enumerate() {
            // The file's name and spelling are left out, so a copy or a re-saved one is the same file.
            let content = found
                .identity
                .clone()
                .unwrap_or_else(|| serde_json::json!([found.commit, found.workload, found.metrics]).to_string());
            let repeat = repeats.entry(content.clone()).and_modify(|count| *count += 1).or_default();
            let identity = digest([content, repeat.to_string()]);
            if !stored.insert(identity.clone()) {
                continue;
            }
            let (commit, era_quirks) = known.as_ref().map(|known| known[index].clone()).unwrap_or_else(|| {
                let id = found.commit.clone().unwrap_or(format!("{name} run {} ({})", index + 1, &identity[..4]));
                let next = positions.len() as u64;
                let position = *positions.entry(id.clone()).or_insert(next);
                (Commit { id, position, subject: found.subject.clone(), ..Commit::default() }, found.quirks.clone())
            });
            let setup = Setup {
                container: found.container,
                arguments: found.settings.clone(),
                build: IMPORTED.into(),
                // A sheet is one machine's sweep. Logs come one to a file, and make a series together.
                machine: if found.is_from_sheet { format!("as in {name}") } else { String::new() },
                ..Setup::default()
            };
            let note = if found.failure.is_some() { "as imported" } else { "" };
            let sample = Sample {
                metrics: found.metrics.clone(),
                imported: Some(identity),
                ..Sample::new(found.failure.unwrap_or(Status::Ok), note)
            };
            runs.push(Run {
                commit,
                workload: found.workload.clone(),
                setup: Arc::new(setup),
                quirks: era_quirks,
                sample,
            });
        }
    }
    let count = runs.len();
    if runs.iter().any(|run| run.commit.date.is_some()) {
        store.set_origin(repo.and_then(Repo::web_address))?;
    }
    store.append(runs)?;
    store.write_csv()?;
    Ok(count)
}

/// Each run's commit, and what its timing lines mean.
fn look_up(repo: &Repo, found: &[Found]) -> Option<Vec<(Commit, Vec<Quirk>)>> {
    let is_hash = |text: &&String| text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let ids: Vec<_> =
        found.iter().map(|found| repo.resolve(found.commit.as_ref().filter(is_hash)?).ok()).collect::<Option<_>>()?;
    let (memo, positions) = (Memo::default(), repo.positions(&ids).ok()?);
    let describe = |(id, position)| {
        let quirks = Era::of(&Tree::new(&SnapshotFiles(repo, &repo.snapshot(id).ok()?), &memo)).quirks;
        Some((repo.describe(id, position).ok()?, quirks))
    };
    ids.into_iter().zip(positions).map(describe).collect()
}
