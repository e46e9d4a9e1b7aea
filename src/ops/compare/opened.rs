//! Judges two sides in every cell of a suite, for `compare`, `check` and `explain`.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use crate::engine::{Cell, Criteria, Engine, Operation, OperationKind, Subject, Work};
use crate::history::Revision;
use crate::ops::pair;
use crate::ops::session::{Assignment, Receipt, Session};
use crate::record::verdict::{Comparison, PairVerdict};
use crate::record::{Judged, Pair, Row, Status, StoredComparison};
use crate::search;

/// What `compare` or `check` found.
#[derive(Clone, Debug)]
pub struct CompareReport {
    cells: Vec<Comparison>,
    /// One for each cell.
    pub(crate) details: Vec<Judged>,
    pub(crate) is_check: bool,
    pub(crate) receipt: Receipt,
}

impl CompareReport {
    /// The verdict of the gravest cell.
    pub fn verdict(&self) -> PairVerdict {
        Comparison::gravest(&self.cells, !self.is_check).map_or(PairVerdict::Stopped, |cell| cell.verdict)
    }

    /// What was found in each cell.
    pub fn cells(&self) -> &[Comparison] {
        &self.cells
    }

    /// The builds and runs that it took.
    pub fn work(&self) -> Work {
        self.receipt.work
    }
}

/// A request whose sides have been found.
pub struct Opened<'a> {
    pub session: Session<'a>,
    pub cells: Vec<Assignment<Pair<Revision>>>,
    /// The second side's own cell for each of them, or none if the sides have the same settings.
    pub newer_cells: Vec<Rc<Cell>>,
    /// What the verdict says of how the two sides are related.
    pub lineage: Option<String>,
    /// The ways of always failing that make the second side the worse one.
    pub failures: &'static [Status],
    pub min_effect: f64,
    pub budget: Option<Duration>,
    pub is_check: bool,
}

impl Opened<'_> {
    pub fn operation(&self, kind: OperationKind) -> Operation {
        Operation::new(kind, self.cells[0].work.as_ref().map(|side| &*side.info), self.min_effect, self.budget)
    }

    pub fn planned_rows(&self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for (index, Assignment { cell, work: sides }) in self.cells.iter().enumerate() {
            let criteria = Criteria::new(cell, self.min_effect);
            let planned = pair::plan_with(sides.as_ref(), &criteria, self.newer_cells.get(index))?;
            rows.extend(planned.subjects.iter().map(Subject::empty_row));
        }
        Ok(rows)
    }

    pub fn judge(&self) -> Result<CompareReport> {
        let mut engine = self.session.engine()?;
        let kind = if self.is_check { OperationKind::Check } else { OperationKind::Compare };
        let (cells, details) = engine.carry_out(self.operation(kind), |engine| self.judge_cells(engine, 0))?;
        Ok(CompareReport {
            cells,
            details,
            is_check: self.is_check,
            receipt: Receipt::new(engine.work(), engine.store()),
        })
    }

    /// Judges and stores each cell. The time of `later_parts` more cells is left over.
    pub fn judge_cells(&self, engine: &mut Engine<'_>, later_parts: usize) -> Result<(Vec<Comparison>, Vec<Judged>)> {
        let judge = if self.is_check { search::check } else { search::compare };
        let (count, mut comparisons) = (self.cells.len(), Vec::new());
        for (done, Assignment { cell, work: sides }) in self.cells.iter().enumerate() {
            let criteria = Criteria::new(cell, self.min_effect);
            let judging = pair::Judging {
                judge: &judge,
                cells: count,
                judges_every_test: true,
                better_is_news: !self.is_check,
                failures: self.failures,
                newer_cell: self.newer_cells.get(done),
            };
            let parts = count - done + later_parts;
            let (comparison, judged) =
                engine.in_part(parts, |engine| pair::compare(engine, sides.as_ref(), &criteria, judging))?;
            let judged = Judged { lineage: self.lineage.clone(), ..judged };
            let stored = StoredComparison::new(engine.invocation(), &comparison, &judged, self.is_check);
            engine.store_mut().add_comparison(stored)?;
            comparisons.push((comparison, judged));
        }
        Ok(comparisons.into_iter().unzip())
    }
}
