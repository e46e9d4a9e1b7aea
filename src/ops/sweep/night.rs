//! Where `--since-last` takes up a machine's series, and the anchors that keep its nights on one scale.

use anyhow::Result;

use super::run::names;
use crate::analysis::{self, MachineNames};
use crate::engine::Subject;
use crate::history::Range;
use crate::ops::session::Session;
use crate::record::{MachineId, RevisionInfo, Row, Setup};
use crate::store::{Results, Store};

/// What the results folder held when a night began.
pub struct Night {
    results: Results,
    /// The newest commit that this machine has swept.
    pub last_swept: Option<RevisionInfo>,
}

impl Night {
    /// Names the machine of `session` after its series, unless the user has named it or `is_split` it into shards.
    pub fn begin(session: &Session<'_>, is_split: bool) -> Result<Self> {
        let results = Store::open(&session.plan.out)?.results;
        let machine = session.cells[0].machine.borrow().clone();
        let name = machine.name.clone().or_else(|| (!is_split).then(|| series_of(&machine, session, &results)));
        for cell in &session.cells {
            cell.machine.borrow_mut().name.clone_from(&name);
        }
        let last_swept = results.last_swept(&names(session), name.as_deref()).cloned();
        if let Some(other) = results.swept.iter().rev().find_map(|swept| swept.machine.as_ref())
            && last_swept.is_none()
        {
            session.events.note(format!("this starts a new series; to carry on that of {other}, give it as --machine"));
        }
        Ok(Self { results, last_swept })
    }

    /// The first night starts at `from`, or else measures only the newest commit.
    pub fn start(&self, range: &Range) -> Option<String> {
        match &self.last_swept {
            Some(last) => Some(last.id.clone()),
            None if range.from.is_some() || !range.needs_repository() => range.from.clone(),
            None => Some(range.to.clone().unwrap_or("HEAD".into())),
        }
    }

    /// `subjects` of one shard, with each cell's anchors before its own.
    pub fn with_anchors(&self, session: &Session<'_>, subjects: &[Subject], range: &Range) -> Vec<Subject> {
        let lines = self.results.lines();
        let mut all = Vec::new();
        for of_cell in subjects.chunk_by(|a, b| a.cell.name == b.cell.name) {
            let first = &of_cell[0];
            let subject = |anchor: &Row| {
                let id = Some(anchor.revision.id.clone());
                let alone = Range { from: id.clone(), to: id, binaries: range.binaries.clone() };
                // A commit that has left the clone leaves the night to its other references.
                let history = session.project.history(&alone, &first.cell.planner).ok()?;
                let subject = first.cell.subject(&history.revisions()[0], first.blueprint.variant);
                Some(Subject { setup: subject.setup.with_shard(first.setup.shard.clone()?), ..subject })
            };
            all.extend(analysis::anchors(&lines, &first.empty_row()).into_iter().filter_map(subject));
            all.extend_from_slice(of_cell);
        }
        all
    }
}

/// A hosted runner has a new host's name each night, so a host with no series takes up one of the same hardware.
fn series_of(machine: &MachineId, session: &Session<'_>, results: &Results) -> String {
    let stored = results.oldest_first();
    let names = MachineNames::of(&stored);
    let mut setups = stored.iter().filter(|row| analysis::is_swept(row)).map(|row| &row.setup);
    if setups.clone().any(|setup| names.name(setup) == machine.host) {
        return machine.host.clone();
    }
    let is_alike =
        |setup: &&Setup| MachineId { name: None, host: machine.host.clone(), ..setup.machine.clone() } == *machine;
    let Some(name) = setups.rfind(is_alike).map(|setup| names.name(setup)) else { return machine.host.clone() };
    session
        .events
        .note(format!("carrying on the series of {name}, which has the same hardware; --machine starts another"));
    name.to_owned()
}
