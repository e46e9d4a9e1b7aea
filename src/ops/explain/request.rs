//! Judges two revisions as `compare` does, and explains the cell that changed most.

use anyhow::{Context, Result};

use super::case::Case;
use super::inquiry::explain_case;
use crate::engine::{Criteria, Engine, Event, OperationKind, Reporter};
use crate::history::Revision;
use crate::ops::compare::CompareRequest;
use crate::ops::error::Error;
use crate::ops::pair;
use crate::ops::session::{Assignment, Receipt};
use crate::record::bisection::Bisection;
use crate::record::explanation::Explanation;
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Judged, Pair};
use crate::system::process::Cancel;

/// Asks why one revision or prebuilt program differs from another.
pub struct ExplainRequest {
    /// Its budget is for the whole explanation.
    pub comparison: CompareRequest,
    pub wants_hunks: bool,
}

/// What `explain` found.
pub struct ExplainReport {
    pub cells: Vec<Comparison>,
    /// One for each cell.
    pub details: Vec<Judged>,
    /// There is none if a side cannot be measured.
    pub explanation: Option<Explanation>,
    /// The folder's latest bisect if it names this change, with the explanations of its culprits.
    pub bisect: Option<(Bisection, Vec<Explanation>)>,
    pub receipt: Receipt,
}

pub fn explain(request: &ExplainRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<ExplainReport, Error> {
    request.run(&Reporter::new(on), cancel).map_err(Error::of)
}

impl ExplainRequest {
    fn run(&self, events: &Reporter<'_>, cancel: &Cancel) -> Result<ExplainReport> {
        let plan = self.comparison.plan(events)?;
        let mut opened = self.comparison.open(&plan, events, cancel)?;
        // A side that always fails has no runs to explain.
        opened.failures = &[];
        let mut engine = opened.session.engine()?;
        let (cells, details, explanation) = engine.carry_out(opened.operation(OperationKind::Explain), |engine| {
            // The explanation gets as much time as a cell.
            let (cells, details) = opened.judge_cells(engine, 1)?;
            let gravest = Comparison::gravest(&cells, true).context("nothing was compared")?;
            let mut explanation = None;
            if !matches!(gravest.verdict, PairVerdict::Broken(_)) && !engine.is_cancelled() {
                let case = case_of(engine, &opened.cells, gravest)?;
                explanation = Some(explain_case(engine, &case, self.wants_hunks)?);
            }
            Ok((cells, details, explanation))
        })?;
        let results = engine.results();
        let time = explanation.as_ref().and_then(|explanation| explanation.finding);
        let bisection = results.bisections().into_iter().find(|each| Some(each.time) == time);
        let bisect = bisection.map(|each| (each.clone(), results.explanations_of(each)));
        Ok(ExplainReport { cells, details, explanation, bisect, receipt: Receipt::new(engine.work(), engine.store()) })
    }
}

fn case_of(engine: &Engine<'_>, cells: &[Assignment<Pair<Revision>>], comparison: &Comparison) -> Result<Case> {
    let Assignment { cell, work: sides } =
        cells.iter().find(|each| each.cell.name == comparison.workload).context("a cell has gone")?;
    let planned = pair::plan(sides.as_ref(), &Criteria::new(cell, comparison.min_effect))?;
    let subjects = Pair::ends_of(&planned.subjects).map(Clone::clone);
    let names_it = |bisection: &&Bisection| {
        let (own, theirs) = (subjects.newer.setup.text(), bisection.setup.text());
        let is_named = bisection.names(comparison.sides.as_ref(), &cell.name);
        own.arguments == theirs.arguments && own.model == theirs.model && is_named
    };
    Ok(Case {
        metric: engine.results().metric(&cell.name, &comparison.metric),
        change: comparison.change(),
        has_changed: matches!(comparison.verdict, PairVerdict::Worse | PairVerdict::Better),
        finding: engine.results().bisections().pop().filter(names_it).map(|bisection| bisection.time),
        subjects,
    })
}
