//! Runs the real bisect on a made-up history and machine.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::descent::Descent;
use super::goal::Goal;
use super::report::BisectReport;
use super::suite::bisect_suite;
use crate::artifact::Environments;
use crate::engine::fake::{FakeHistory, FakeProvider, FakeRunner};
use crate::engine::{Cell, Criteria, Engine, Operation, OperationKind, Reporter};
use crate::history::{Filter, History};
use crate::ops::session::{Assignment, Receipt};
use crate::record::Pair;
use crate::search::Direction;
use crate::settings::{CellPlan, Plan};
use crate::system::process::Cancel;

/// Each of `commands` is a cell of that name. The results are kept in `folder`.
pub fn bisect(
    folder: &Path,
    history: FakeHistory,
    commands: &[&str],
    runner: &FakeRunner<'_>,
    cancel: &Cancel,
    seed: u64,
) -> BisectReport {
    let plan = Plan { out: folder.join("out"), seed: Some(seed), ..Plan::new(folder.to_owned()) };
    let cell = |command: &&str| {
        let command = Some(command.to_string());
        let cell = CellPlan { name: command.clone(), run_command: command, ..CellPlan::default() };
        let environments = Rc::new(Environments::default());
        Rc::new(Cell::new(&plan, &cell, Rc::default(), environments, runner).unwrap())
    };
    let cells: Vec<Rc<Cell>> = commands.iter().map(cell).collect();
    let history: Rc<dyn History> = Rc::new(history);
    let assigned: Vec<_> = cells.iter().map(|cell| Assignment { cell: cell.clone(), work: history.clone() }).collect();
    let goal = Goal {
        criteria: Criteria::new(&cells[0], 0.05),
        direction: Direction::Worse,
        filter: Filter::default(),
        suspected: Vec::new(),
        verify_revert: false,
        shortens: true,
        drafts: true,
        tests: 1,
        is_of_sweep: false,
        command: String::new(),
    };
    let events = Reporter::new(&|_| {});
    let mut engine = Engine::new(&plan, &cells, Arc::new(FakeProvider), runner, &events, cancel.clone(), None).unwrap();
    let ends = Pair::ends_of(history.revisions()).map(|end| &*end.info);
    let operation = Operation::new(OperationKind::Bisect, ends, 0.05, None);
    let found = engine.carry_out(operation, |engine| bisect_suite(engine, &mut Descent::default(), &assigned, &goal));
    BisectReport::new(found.unwrap(), Vec::new(), Receipt::new(engine.work(), engine.store()))
}
