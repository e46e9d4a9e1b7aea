//! What every measuring operation starts with: the project, the cells and the machine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{clone_code, subfolder};
use crate::artifact::{Environments, LocalProvider, Models, Provider};
use crate::engine::{Cell, Engine, Reporter, Work};
use crate::history::Project;
use crate::runner::{self, Runner};
use crate::settings::{CellPlan, Plan, UsageError};
use crate::store::Store;
use crate::system::git::Repo;
use crate::system::process::{Cancel, Supervisor};
use crate::workload;

pub const DEFAULT_MIN_EFFECT: f64 = 0.05;
const LEAST_MIN_EFFECT: f64 = 1e-5;

/// A cell, and what it is to measure.
#[derive(Clone)]
pub struct Assignment<T> {
    pub cell: Rc<Cell>,
    pub work: T,
}

/// What an operation did, and where its results are.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub work: Work,
    pub out: PathBuf,
    pub csv: PathBuf,
    pub has_results: bool,
}

impl Receipt {
    pub fn new(work: Work, store: &Store) -> Self {
        Self { work, out: store.dir().to_owned(), csv: store.csv_path(), has_results: !store.results.is_empty() }
    }
}

/// One operation's view of the project and the machine. Opening it builds and writes nothing.
pub struct Session<'a> {
    pub plan: &'a Plan,
    pub events: &'a Reporter<'a>,
    pub project: Project<'a>,
    /// There is at least one.
    pub cells: Vec<Rc<Cell>>,
    pub supervisor: Supervisor,
    provider: Arc<dyn Provider>,
    runner: Box<dyn Runner + 'a>,
}

pub fn project<'a>(plan: &'a Plan, events: &'a Reporter<'a>) -> Project<'a> {
    Project::new(plan, |note| events.note(note), |warning| events.warn(warning))
}

pub fn check_min_effect(min_effect: f64) -> Result<()> {
    if min_effect.is_finite() && min_effect >= LEAST_MIN_EFFECT {
        return Ok(());
    }
    bail!(UsageError("--min-effect must be at least 0.001: no number of runs can rule out every change".into()))
}

impl<'a> Session<'a> {
    /// Prebuilt programs and plain folders need no repository.
    pub fn open(plan: &'a Plan, needs_repo: bool, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<Self> {
        plan.cells.iter().for_each(CellPlan::learn_secrets);
        check_cells(&plan.cells)?;
        let program = match &plan.launcher {
            Some(program) => std::path::absolute(program)?,
            None => which::which("llamatrack").ok().context(
                "the llamatrack program, which launches builds and runs, is not on the PATH\n\
                 hint: install it, or name it with `Settings::launcher`",
            )?,
        };
        let supervisor = Supervisor::new(program, cancel.clone());
        let provider = Arc::new(LocalProvider::new(plan, supervisor.clone())?);
        let runner = runner::open(plan, provider.clone(), |sentence| events.note(sentence))?;
        let mut project = project(plan, events);
        project.cancel = cancel.clone();
        let clone = if needs_repo && !project.may_use_releases() { project.repo()?.repo.work_dir() } else { None };

        let mut opened: HashMap<(&[PathBuf], Option<&Path>), Rc<Models>> = HashMap::new();
        let environments = Rc::new(Environments::for_target(plan.platform()));
        let mut clone_code = clone_code::Finder::default();
        let mut cells = Vec::new();
        for cell in &plan.cells {
            // A synthetic shape that was asked for goes before the models that lie in the clone.
            let key = (&cell.models[..], if cell.synth.is_none() { clone } else { None });
            let models = match opened.get(&key) {
                Some(models) => models.clone(),
                None => Rc::new(Models::open(key.0, key.1, plan.target.as_deref(), cancel)?),
            };
            models.warnings.iter().for_each(|warning| events.warn(warning));
            opened.insert(key, models.clone());
            let mut cell = cell.clone();
            // Otherwise the user has chosen the programs, and only their logs show where they run.
            if needs_repo && plan.asset.is_none() {
                cell.build.backend = workload::backend_for(&cell)?;
            }
            if let Some(root) = clone {
                subfolder::check(&cell, root, events)?;
                subfolder::warn_of_clones_program(&cell, root, events);
                cell.clone_code = clone_code.find(&cell, &project.repo()?.repo);
            }
            let opened = Cell::new(plan, &cell, models, environments.clone(), runner.as_ref())?;
            for metric in opened.named_metrics() {
                workload::doubt_on_direction(&metric, &cell).inspect(|doubt| events.warn(doubt));
            }
            cells.push(Rc::new(opened));
        }
        Ok(Self { plan, events, project, cells, supervisor, provider, runner })
    }

    pub fn engine(&self) -> Result<Engine<'_>> {
        let origin = self.project.opened_repo().and_then(Repo::web_address);
        let cancel = self.supervisor.cancel.clone();
        Engine::new(self.plan, &self.cells, self.provider.clone(), self.runner.as_ref(), self.events, cancel, origin)
    }

    /// Gives each cell its revisions. `find` is called once for each program and back end.
    pub fn assign<T: Clone>(&self, find: impl Fn(&Cell) -> Result<T>) -> Result<Vec<Assignment<T>>> {
        let program = |cell: &Cell| (cell.planner.tool, cell.planner.is_custom, cell.planner.backend());
        let mut assigned: Vec<Assignment<T>> = Vec::new();
        for cell in &self.cells {
            let work = match assigned.iter().find(|earlier| program(&earlier.cell) == program(cell)) {
                Some(earlier) => earlier.work.clone(),
                None => find(cell)?,
            };
            assigned.push(Assignment { cell: cell.clone(), work });
        }
        Ok(assigned)
    }
}

/// Refuses a cell that cannot be measured before anything is opened.
fn check_cells(cells: &[CellPlan]) -> Result<()> {
    ensure!(!cells.is_empty(), "there is no workload to measure");
    for cell in cells {
        let (name, workload) = workload::open(cell, 1)?;
        let judged = workload::judged_metric(&name, cell, workload.as_ref())?;
        workload::check_turning(&judged, cell, cells)?;
    }
    Ok(())
}
