//! Explains each culprit of a finished bisect.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::descent::Descent;
use crate::engine::Engine;
use crate::history::History;
use crate::ops::explain::{Case, explain_case};
use crate::ops::pair;
use crate::ops::session::Assignment;
use crate::record::Pair;
use crate::record::bisection::Bisection;

/// Stores an explanation for each culprit of `bisection`, in the cell and the variant in which it was found.
pub fn culprits(
    engine: &mut Engine<'_>,
    descent: &Descent,
    cells: &[Assignment<Rc<dyn History>>],
    bisection: &Bisection,
    wants_hunks: bool,
) -> Result<()> {
    let culprits = bisection.culprits();
    for (done, (culprit, _)) in culprits.iter().enumerate() {
        if engine.is_cancelled() {
            break;
        }
        let name = &culprit.workload;
        let Assignment { cell, work: history } =
            cells.iter().find(|each| each.cell.name == *name).context("a culprit's cell has gone")?;
        let sides = descent.sides(history.as_ref(), culprit).context("a culprit's revisions have gone")?;
        let sides = [sides.older.clone(), sides.newer.clone()];
        let own = if sides[0].info.is_prebuilt() == history.revisions()[0].info.is_prebuilt() {
            let variant = cell.preferred(Pair::ends_of(history.revisions()));
            sides.iter().map(|side| cell.subject(side, variant)).collect()
        } else {
            cell.subjects(&sides)
        };
        let metric = engine.results().metric(name, &culprit.metric);
        let subjects = pair::bridge(&own, &metric).map_or(own, |bridged| bridged.subjects);
        let subjects = Pair::ends_of(&subjects).map(Clone::clone);
        let case = Case { subjects, metric, change: culprit.change, has_changed: true, finding: Some(bisection.time) };
        engine.in_part(culprits.len() - done, |engine| explain_case(engine, &case, wants_hunks))?;
    }
    Ok(())
}
