//! Explains each culprit of a finished bisect.

use std::rc::Rc;

use anyhow::{Context, Result};

use crate::engine::Engine;
use crate::history::{History, Project, Revision};
use crate::ops::explain::{Subject, explain_subject};
use crate::ops::pair;
use crate::ops::session::Assignment;
use crate::record::verdict::Finding;
use crate::record::{Pair, RevisionInfo};

/// Stores an explanation for each culprit of `finding`, in the cell and the variant in which it was found.
pub fn culprits(
    engine: &mut Engine<'_>,
    project: &Project<'_>,
    cells: &[Assignment<Rc<dyn History>>],
    finding: &Finding,
    wants_hunks: bool,
) -> Result<()> {
    let culprits = &finding.bisection.culprits;
    for (done, culprit) in culprits.iter().enumerate() {
        if engine.cancel.is_cancelled() {
            break;
        }
        let name = culprit.workload.as_ref().unwrap_or(&finding.workload);
        let Assignment { cell, work: history } =
            cells.iter().find(|each| each.cell.name == *name).context("a culprit's cell has gone")?;
        // A commit on a merged branch, or between two releases, is not in the cell's own history.
        let revision = |info: &RevisionInfo| -> Result<Revision> {
            let known = history.revisions().iter().find(|revision| revision.info.id == info.id);
            known.cloned().map_or_else(|| project.commit(&info.id), Ok)
        };
        let sides = [revision(&culprit.parent)?, revision(culprit.last())?];
        let own = if sides[0].info.is_prebuilt() == history.revisions()[0].info.is_prebuilt() {
            let variant = cell.preferred(Pair::ends_of(history.revisions()));
            sides.iter().map(|side| cell.target(side, variant)).collect()
        } else {
            cell.targets(&sides)
        };
        let metric = engine.store.results.metric(name, &culprit.metric);
        let targets = pair::bridge(&own, &metric).map_or(own, |bridged| bridged.targets);
        let targets = Pair::ends_of(&targets).map(Clone::clone);
        let subject =
            Subject { targets, metric, change: culprit.change, has_changed: true, finding: Some(finding.time) };
        engine.in_part(culprits.len() - done, |engine| explain_subject(engine, &subject, wants_hunks))?;
    }
    Ok(())
}
