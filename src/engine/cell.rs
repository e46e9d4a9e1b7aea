//! One cell of a suite, and each revision as that cell will measure it.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use foldhash::HashMap;

use crate::artifact::{ArtifactRequest, Blueprint, BuildPlanner, Environments, Models, Variant};
use crate::history::Revision;
use crate::plan::{CellPlan, Plan, USUAL_THREADS};
use crate::record::metric::Metric;
use crate::record::{
    BuildMethod, Comparable, Conditions, Container, DeviceUse, MachineId, ModelId, Pair, RevisionInfo, Row, RunSetup,
    Setup, SetupValues, comparable,
};
use crate::runner::{Inputs, Mentioned, Runner};
use crate::workload::{self, Workload};

/// The parts of a setup that differ between the revisions of one cell.
type SetupKey = (BuildMethod, Option<ModelId>, Option<Container>);

/// One workload with one value of each axis of its matrix.
pub struct Cell {
    pub name: String,
    pub plan: CellPlan,
    pub workload: Box<dyn Workload>,
    /// What it is judged by.
    pub metric: Metric,
    pub planner: BuildPlanner,
    pub threads: usize,
    pub(super) inputs: RefCell<Inputs>,
    /// The first revision whose log showed where it ran.
    pub(super) first_device: OnceCell<(RevisionInfo, DeviceUse)>,
    run: RunSetup,
    machine: MachineId,
    /// Thousands of revisions share a few setups.
    setups: RefCell<HashMap<SetupKey, Setup>>,
}

/// A revision in one cell, with all that decides its row.
#[derive(Clone)]
pub struct Target {
    pub cell: Rc<Cell>,
    pub revision: Revision,
    pub blueprint: Blueprint,
    pub setup: Setup,
    /// Anything but 0 is a build with its code moved in memory.
    pub layout: u32,
}

impl Cell {
    pub fn new(
        suite: &Plan,
        plan: &CellPlan,
        models: Rc<Models>,
        environments: Rc<Environments>,
        runner: &dyn Runner,
    ) -> Result<Self> {
        let threads = plan.threads.unwrap_or(runner.free_cores().clamp(1, USUAL_THREADS));
        let (name, workload) = workload::open(plan, threads)?;
        let metric = workload::judged_metric(&name, plan, workload.as_ref())?;
        let command_line = workload.command_line();
        let (machine, inputs) = runner.survey(&Mentioned {
            script: plan.run_command.clone(),
            arguments: command_line.arguments_as_passed(),
            variables: plan.variables.clone(),
            backend: plan.build.backend,
        })?;

        let mut conditions = Vec::from_iter(suite.pin.as_ref().map(|cores| format!("on cores {cores}")));
        conditions.extend(workload.conditions());
        if plan.keeps_output() {
            conditions.push("output kept".into());
        }
        conditions.extend(plan.sensors.description());
        conditions.extend(plan.patterns.iter().map(ToString::to_string));
        let run = RunSetup {
            command: plan.run_command.clone(),
            arguments: command_line.arguments.clone(),
            variables: plan.variables.clone(),
            conditions,
            inputs: inputs.identities(),
        };
        let planner = BuildPlanner::new(plan, command_line.tool(), command_line.needs_model(), models, environments);
        Ok(Self {
            name,
            plan: plan.clone(),
            workload,
            metric,
            planner,
            threads,
            inputs: RefCell::new(inputs),
            first_device: OnceCell::new(),
            run,
            machine,
            setups: RefCell::default(),
        })
    }

    /// The metric that it is judged by, and those that the user has defined.
    pub fn metrics(&self) -> impl Iterator<Item = &Metric> {
        let defined = self.plan.patterns.iter().map(|pattern| &pattern.metric);
        [&self.metric].into_iter().chain(defined.filter(|metric| metric.name != self.metric.name))
    }

    /// The variant to use wherever it works between `ends`.
    pub fn preferred(&self, ends: Pair<&Revision>) -> Variant {
        self.planner.preferred(ends.map(|end| &end.source))
    }

    /// `revision` in the `wanted` variant, or in the nearest one that it allows.
    pub fn target(self: &Rc<Self>, revision: &Revision, wanted: Variant) -> Target {
        let blueprint = self.planner.blueprint(&revision.source, wanted);
        let key = (blueprint.method.clone(), blueprint.model.id(), blueprint.container);
        let mut setups = self.setups.borrow_mut();
        let setup = setups.entry(key).or_insert_with_key(|(method, model, container)| {
            Setup::new(SetupValues {
                container: *container,
                model: model.clone(),
                build: self.planner.setup(method),
                run: self.run.clone(),
                machine: self.machine.clone(),
                ..SetupValues::default()
            })
        });
        Target { cell: self.clone(), revision: revision.clone(), blueprint, setup: setup.clone(), layout: 0 }
    }

    /// Each of `revisions`, in the variant that suits their ends.
    pub fn targets(self: &Rc<Self>, revisions: &[Revision]) -> Vec<Target> {
        let wanted = self.preferred(Pair::ends_of(revisions));
        revisions.iter().map(|revision| self.target(revision, wanted)).collect()
    }
}

impl Target {
    pub fn info(&self) -> &RevisionInfo {
        &self.revision.info
    }

    /// As its tree promises them. A run may show that a timing line has another meaning.
    pub fn conditions(&self) -> Conditions<'_> {
        Conditions { setup: &self.setup, quirks: &self.blueprint.era.quirks, invocation: None }
    }

    /// Whether `metric` will compare between this target and a `newer` one, when they are run back to back.
    pub fn comparable_with(&self, newer: &Self, metric: &str) -> Comparable {
        comparable(self.conditions(), newer.conditions(), Some(metric))
    }

    pub fn is_prebuilt(&self) -> bool {
        self.blueprint.method == BuildMethod::Prebuilt
    }

    /// Its row before any run.
    pub fn empty_row(&self) -> Row {
        Row::new(self.info().clone(), self.cell.name.clone(), self.setup.clone(), self.blueprint.era.quirks.clone())
    }

    pub(super) fn request(&self) -> ArtifactRequest {
        self.cell.planner.request(&self.revision.source, &self.blueprint, self.layout)
    }
}
