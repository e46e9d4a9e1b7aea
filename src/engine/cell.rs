//! One cell of a suite.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;
use foldhash::HashMap;
use tempfile::TempPath;

use super::clone_code::CloneWatch;
use super::subject::Subject;
use super::time_limit::TimeLimit;
use crate::artifact::{BuildPlanner, Environments, Models, Variant};
use crate::history::Revision;
use crate::record::metric::{Metric, PROMPT_TOKEN_MS, WALL_S};
use crate::record::{
    BuildMethod, Container, DeviceUse, MachineId, Metrics, ModelId, Pair, RevisionInfo, RunSetup, Setup, SetupValues,
    digest, quoted,
};
use crate::runner::{Mentioned, Runner};
use crate::settings::{CellPlan, Plan, USUAL_THREADS};
use crate::workload::{self, Baseline, Workload};

/// The parts of a setup that differ between the revisions of one cell.
type SetupKey = (BuildMethod, Option<ModelId>, Option<Container>);

/// One workload with one value of each axis of its matrix.
pub struct Cell {
    pub name: String,
    pub plan: CellPlan,
    pub workload: Box<dyn Workload>,
    /// What it is judged by first.
    pub metric: Metric,
    further_metrics: Vec<Metric>,
    pub planner: BuildPlanner,
    pub threads: usize,
    /// The work that its runs must do, once it has two sides.
    pub baseline: RefCell<Option<Baseline>>,
    pub(super) time_limit: RefCell<TimeLimit>,
    pub(super) clone_watch: RefCell<CloneWatch>,
    /// The first revision whose log showed where it ran.
    pub(super) first_device: OnceCell<(RevisionInfo, DeviceUse)>,
    /// The revision whose logits the runs are held against, if the workload needs any.
    pub(super) base: OnceCell<Revision>,
    /// The file of those logits, once it has been made.
    pub(super) logits: RefCell<Option<TempPath>>,
    /// Whether a target counts only the processes of `--wrap`, once that has been tried.
    pub(super) is_hidden_by_wrap: OnceCell<bool>,
    /// One of its runs has exited before its log was written out.
    pub(super) loses_lines: std::cell::Cell<bool>,
    pub(super) run: RunSetup,
    /// It may be named until the cell makes its first subject.
    pub machine: RefCell<MachineId>,
    /// Thousands of revisions share a few setups.
    setups: RefCell<HashMap<SetupKey, Setup>>,
    /// What each of its made-up models cannot show.
    blind_spots: RefCell<BTreeSet<String>>,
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
        let further_metrics = workload::further_metrics(&name, plan, workload.as_ref())?;
        let command_line = workload.command_line();
        let machine = runner.survey(&Mentioned {
            script: plan.run_command.clone(),
            variables: plan.variables.clone(),
            backend: plan.build.backend,
        });

        let mut conditions = Vec::from_iter(suite.pin.as_ref().map(|cores| format!("on cores {cores}")));
        conditions.extend(workload.conditions());
        conditions.extend(plan.prepare.as_ref().map(|script| format!("after {}", quoted([script]))));
        if !plan.wrap.is_empty() {
            conditions.push(format!("under {}", quoted(&plan.wrap)));
        }
        conditions.extend(plan.own_folders().map(|(name, _)| format!("own folders first on {name}")));
        if plan.sizes_programs() {
            conditions.push("size kept".into());
        }
        if plan.times_builds() {
            conditions.push("built for each run".into());
        }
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
            ..RunSetup::default()
        };
        let mut for_build = plan.clone();
        if plan.build.command.is_none() {
            for_build.build.options.splice(..0, workload.build_options().iter().map(ToString::to_string));
        }
        let planner =
            BuildPlanner::new(&for_build, command_line.tool(), command_line.needs_model(), models, environments);
        Ok(Self {
            name,
            plan: plan.clone(),
            workload,
            metric,
            further_metrics,
            planner,
            threads,
            baseline: RefCell::default(),
            time_limit: RefCell::default(),
            clone_watch: RefCell::new(CloneWatch::new()),
            first_device: OnceCell::new(),
            base: OnceCell::new(),
            logits: RefCell::default(),
            is_hidden_by_wrap: OnceCell::new(),
            loses_lines: false.into(),
            run,
            machine: RefCell::new(MachineId { name: suite.machine.clone(), ..machine }),
            setups: RefCell::default(),
            blind_spots: RefCell::default(),
        })
    }

    /// The same cell with `plan`, under a name of its own. Its runs only serve a search, and enter no table.
    pub(super) fn with_plan(&self, suite: &Plan, plan: &CellPlan, runner: &dyn Runner) -> Result<Self> {
        let (models, environments) = self.planner.sources();
        let mut cell = Self::new(suite, plan, models, environments, runner)?;
        cell.run.is_aside = true;
        cell.machine.get_mut().name.clone_from(&self.machine.borrow().name);
        cell.name = format!("{} (form {:.6})", self.name, digest([serde_json::to_string(&cell.run)?]));
        Ok(cell)
    }

    /// The metric that it is judged by, and those that the user has defined.
    pub fn metrics(&self) -> impl Iterator<Item = &Metric> {
        let defined = self.plan.patterns.iter().map(|pattern| &pattern.metric);
        let named = || [&self.metric].into_iter().chain(&self.further_metrics);
        named().chain(defined.filter(move |metric| named().all(|named| named.name != metric.name)))
    }

    /// The metrics that the user has named, or else the usual one.
    pub fn named_metrics(&self) -> Vec<Metric> {
        [&self.metric].into_iter().chain(&self.further_metrics).cloned().collect()
    }

    /// The metrics of one run that are judged if the user has named none.
    pub fn tests_among(&self, figures: &Metrics) -> Vec<Metric> {
        let test = |name: &String| match self.pattern_of(name) {
            Some((0, metric)) => Some(Metric { higher_is_better: self.metric.higher_is_better, ..metric }),
            Some((index, metric)) => self.plan.patterns[index].has_direction.then_some(metric),
            None if !self.workload.is_test(name) => None,
            // The user's own figure takes the place of the clock.
            None if name == WALL_S && !self.plan.patterns.is_empty() => None,
            None if *name == self.metric.name => Some(self.metric.clone()),
            // A prompt of one token has a time of 0 in some builds, and is counted as generation.
            None if figures[name] == 0.0 && name == PROMPT_TOKEN_MS => None,
            None => Some(Metric::named(name)),
        };
        figures.keys().filter_map(test).collect()
    }

    /// Whether higher is better in the metric `name`, if that is known.
    pub fn is_higher_better(&self, name: &str) -> Option<bool> {
        let named = self.named_metrics().into_iter().find(|metric| metric.name == name);
        let metric = named.or_else(|| match self.pattern_of(name) {
            Some((0, _)) if self.plan.metric.is_none() => Some(self.metric.clone()),
            Some((index, metric)) => self.plan.patterns[index].has_direction.then_some(metric),
            None => Some(Metric::named(name)),
        });
        metric.map(|metric| metric.higher_is_better)
    }

    /// Whether `name` would be a test if anything said which way is better.
    pub fn lacks_direction(&self, name: &str) -> bool {
        let lacks_it = |(index, _): (usize, Metric)| index > 0 && !self.plan.patterns[index].has_direction;
        self.plan.metric.is_none() && self.pattern_of(name).is_some_and(lacks_it)
    }

    /// The place of the user's pattern that gives the test `name`, and that test.
    pub fn pattern_of(&self, name: &str) -> Option<(usize, Metric)> {
        // A name that is a pattern's own may also look like a row of another.
        let tests = self.plan.patterns.iter().enumerate().filter_map(|(index, each)| Some((index, each.test(name)?)));
        tests.min_by_key(|(index, _)| self.plan.patterns[*index].has_rows())
    }

    /// What to say beside "no change": the changes that its runs and its model could not show.
    pub fn notes_on_no_change(&self) -> Vec<String> {
        self.short_runs().into_iter().chain(self.blind_spots.borrow().iter().cloned()).collect()
    }

    fn short_runs(&self) -> Option<String> {
        if !self.workload.is_test(&self.metric.name) {
            return None;
        }
        let flags = self.workload.lengthening()?;
        Some(format!("these runs are too short to show a change that grows with the context; for that, try `{flags}`"))
    }

    /// The variant to use wherever it works between `ends`. The first ends that it is asked about are the outermost,
    /// so the older of those is the base for a workload that needs one.
    pub fn preferred(&self, ends: Pair<&Revision>) -> Variant {
        if self.workload.needs_base() {
            self.base.get_or_init(|| ends.older.clone());
        }
        self.planner.preferred(ends.map(|end| &end.source))
    }

    /// `revision` in the `wanted` variant, or in the nearest one that it allows.
    pub fn subject(self: &Rc<Self>, revision: &Revision, wanted: Variant) -> Subject {
        let blueprint = self.planner.blueprint(&revision.source, wanted);
        let key = (blueprint.method.clone(), blueprint.model.id(), blueprint.container);
        let mut setups = self.setups.borrow_mut();
        let setup = setups.entry(key).or_insert_with_key(|(method, model, container)| {
            self.blind_spots.borrow_mut().extend(blueprint.model.blind_spots());
            let mut run = self.run.clone();
            run.conditions.extend(self.base.get().map(|base| format!("against the logits of {}", base.info.short())));
            Setup::new(SetupValues {
                container: *container,
                model: model.clone(),
                build: self.planner.setup(method),
                run,
                machine: self.machine.borrow().clone(),
                ..SetupValues::default()
            })
        });
        Subject {
            cell: self.clone(),
            revision: revision.clone(),
            blueprint,
            setup: setup.clone(),
            layout: 0,
            watcher: Vec::new(),
            repeats: 1,
        }
    }

    /// Each of `revisions`, in the variant that suits their ends.
    pub fn subjects(self: &Rc<Self>, revisions: &[Revision]) -> Vec<Subject> {
        let wanted = self.preferred(Pair::ends_of(revisions));
        revisions.iter().map(|revision| self.subject(revision, wanted)).collect()
    }
}
