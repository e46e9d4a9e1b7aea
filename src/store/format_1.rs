//! Reads journal files of format 1 as today's lines. The files themselves are never changed.
//!
//! That format kept a setup only as text, and did not say when or why a run was made.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::line::{self, Decoder, Line};
use crate::record::{
    Container, DuelId, Edit, InvocationId, Purpose, Quirk, RevisionInfo, RevisionKind, Run, Sample, Setup, SetupText,
    SetupValues, Shard, digest, short,
};

#[derive(Deserialize)]
struct OldLine<'a> {
    #[serde(borrow)]
    run: OldRun<'a>,
}

#[derive(Deserialize)]
struct OldRun<'a> {
    commit: OldCommit,
    workload: String,
    #[serde(borrow)]
    setup: &'a RawValue,
    #[serde(default)]
    quirks: Vec<Quirk>,
    duel: Option<String>,
    #[serde(flatten)]
    sample: Sample,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldCommit {
    id: String,
    position: u64,
    date: Option<Timestamp>,
    subject: String,
    author: String,
    fingerprint: String,
    is_edited: bool,
}

#[derive(Deserialize)]
struct OldSetup {
    container: Option<Container>,
    shard: Option<Shard>,
    #[serde(flatten)]
    text: SetupText,
}

impl OldCommit {
    fn upgraded(self, is_imported: bool) -> RevisionInfo {
        let Self { id, position, date, subject, author, fingerprint, is_edited } = self;
        let is_hash = short(&id) != id;
        let kind = if is_edited {
            let why = if id.starts_with("revert-") { Edit::Revert } else { Edit::Worktree };
            RevisionKind::Edited { base: subject.split(' ').next().unwrap_or_default().to_owned(), why }
        } else if !fingerprint.is_empty() {
            RevisionKind::Prebuilt { fingerprint }
        } else if is_imported && date.is_none() {
            RevisionKind::Imported
        } else if is_hash {
            RevisionKind::Commit
        } else {
            RevisionKind::Folder
        };
        RevisionInfo { id, kind, position, date, subject, author }
    }
}

fn read_setup(text: &str) -> serde_json::Result<Setup> {
    let OldSetup { container, shard, text } = serde_json::from_str(text)?;
    Ok(Setup::new(SetupValues { container, shard, text_only: Some(text), ..SetupValues::default() }))
}

/// Reads the lines of one file, in their order. One command wrote it, so it is one invocation.
#[derive(Default)]
pub struct Upgrader {
    /// It follows from the first run, so that a copy of the file under another name is the same invocation.
    invocation: Option<InvocationId>,
    has_duelled: bool,
}

impl Upgrader {
    pub fn decode(&mut self, text: &[u8], decoder: &mut Decoder) -> serde_json::Result<Line> {
        if !line::is_run(text) {
            let mut line: Value = serde_json::from_slice(text)?;
            if let Some(setup) = line.pointer_mut("/finding/setup") {
                *setup = json!(read_setup(&setup.to_string())?);
            }
            upgrade_commits(&mut line)?;
            return serde_json::from_value(line);
        }
        let OldRun { commit, workload, setup, quirks, duel, mut sample } =
            serde_json::from_slice::<OldLine<'_>>(text)?.run;
        let first_run = || InvocationId::from_digest(&digest([sample.time.to_string()]));
        sample.invocation = *self.invocation.get_or_insert_with(first_run);
        self.has_duelled |= duel.is_some();
        // A sweep made all its runs before any duel, so a later run without one was a search's.
        sample.purpose = match duel {
            _ if sample.imported.is_some() => Purpose::Imported,
            Some(name) => Purpose::Duel(DuelId::from_digest(&digest([name]))),
            None if self.has_duelled => Purpose::Trial,
            None => Purpose::Sweep,
        };
        let revision = commit.upgraded(sample.imported.is_some());
        Ok(Line::Run(Box::new(Run { revision, workload, setup: decoder.setup(setup, read_setup)?, quirks, sample })))
    }
}

/// Rewrites every commit that a finding or a sweep's mark names.
fn upgrade_commits(value: &mut Value) -> serde_json::Result<()> {
    if value.get("id").is_some_and(Value::is_string) && value.get("position").is_some_and(Value::is_u64) {
        *value = json!(OldCommit::deserialize(&*value)?.upgraded(false));
        return Ok(());
    }
    match value {
        Value::Object(fields) => fields.values_mut().try_for_each(upgrade_commits),
        Value::Array(items) => items.iter_mut().try_for_each(upgrade_commits),
        _ => Ok(()),
    }
}
