//! Takes a sweep from its request to its report.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::confirm::Inquiry;
use super::night::Night;
use super::report::SweepReport;
use super::request::{ShardChoice, SweepRequest};
use super::select::{Selection, Thinning};
use super::{follow_up, numbers, passes, refine, shard};
use crate::artifact::release::Github;
use crate::engine::{Engine, Event, Operation, OperationKind, Reporter, Subject, Work};
use crate::history::{History, Listed, Range, Revision};
use crate::ops::error::Error;
use crate::ops::session::{self, Assignment, Session};
use crate::record::{MachineId, Pair, Pairing, Purpose, RevisionInfo, Row, Shard, Swept, counted};
use crate::settings::{CellPlan, Plan, UsageError};
use crate::system::process::Cancel;

/// So many revisions are swept before their steps are bisected.
const STEPS_TO_REFINE: usize = 40;

/// A sweep whose subjects have been chosen.
pub struct Planned<'a> {
    pub session: Session<'a>,
    cells: Vec<Selection>,
    pub subjects: Vec<Subject>,
    shard: Option<Shard>,
    /// It measures revisions of a history, rather than the files as they lie.
    is_of_history: bool,
}

/// Measures a range of revisions. The same request again checks a few stored rows and, if they hold, makes only
/// the runs that are missing.
pub fn sweep(request: &SweepRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<SweepReport, Error> {
    let events = Reporter::new(on);
    let run = || {
        let planned = Planned::new(request, &events, cancel)?;
        let operation = Operation::new(OperationKind::Sweep, planned.ends(), request.min_effect, None);
        planned.session.engine()?.carry_out(operation, |engine| {
            let report = planned.measure(engine, request);
            let numbered = numbers::store(engine, planned.cells[0].history.as_ref(), &planned.subjects);
            report.and_then(|report| numbered.map(|()| report))
        })
    };
    run().map_err(Error::of)
}

/// The rows that `request` would fill.
pub fn dry_run(request: &SweepRequest, on: &dyn Fn(&Event)) -> Result<Vec<Row>> {
    let events = Reporter::new(on);
    let subjects = Planned::new(request, &events, &Cancel::default())?.subjects;
    Ok(subjects.into_iter().map(|subject| subject.empty_row()).collect())
}

impl<'a> Planned<'a> {
    pub fn new(request: &'a SweepRequest, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<Self> {
        if request.runs == 0 {
            bail!(UsageError("a sweep needs at least one run of each revision".into()));
        }
        let plan = request.settings.plan(events)?;
        let label = label(request, plan, events);
        let mut range =
            Range { from: request.from.clone(), to: request.to.clone(), binaries: request.binaries.clone() };
        let session = Session::open(plan, range.needs_repository() && label.is_none(), events, cancel)?;
        let night = request.since_last.then(|| Night::begin(&session, request.shard.is_some())).transpose()?;
        if let Some(night) = &night {
            range.from = night.start(&range);
        }
        let alone = |revision: Revision| Rc::new(Listed(vec![revision])) as Rc<dyn History>;
        let cells = session.assign(|cell| match &label {
            Some(label) => session.project.folder(label, &cell.planner).map(alone),
            None if request.worktree => session.project.working_tree().map(alone),
            None => session.project.history(&range, &cell.planner),
        })?;

        let select = |Assignment { cell, work }| Selection::new(cell, work, &request.filter, thinning(request));
        let cells: Vec<Selection> = cells.into_iter().map(select).collect::<Result<_>>()?;
        let mut subjects = Vec::from_iter(cells.iter().flat_map(|cell| cell.subjects(request.refine)));
        // Each night of a nightly sweep is a shard of its own.
        let choice = request.shard.or(request.since_last.then_some(ShardChoice { index: 0, count: 1 }));
        let continues = night.as_ref().is_some_and(|night| night.last_swept.is_some());
        let shard = choice.map(|choice| shard::describe(&subjects, choice, continues));
        if let Some(shard) = &shard {
            subjects = shard::cut(&subjects, shard);
        }
        if let Some(night) = night.filter(|_| continues) {
            subjects = night.with_anchors(&session, &subjects, &range);
        }

        let planned = Self { session, cells, subjects, shard, is_of_history: label.is_none() && !request.worktree };
        match label {
            Some(label) => events.note(format!(
                "measuring {} in place; --label {label} carries this measurement on",
                plan.repo.display()
            )),
            None => planned.announce(),
        }
        Ok(planned)
    }

    pub fn ends(&self) -> Pair<&RevisionInfo> {
        Pair::ends_of(self.cells[0].history.revisions()).map(|end| end.info.as_ref())
    }

    fn announce(&self) {
        let events = self.session.events;
        events.resolved("from", self.ends().older);
        events.resolved("to", self.ends().newer);
        let noun = if self.ends().newer.is_prebuilt() { "release" } else { "commit" };
        let commits = counted(self.cells[0].history.revisions().len(), noun);
        events.note(format!("{} to measure, out of {commits}", counted(self.subjects.len(), "row")));
        let on_github = self.subjects.iter().filter(|subject| subject.revision.source.is_on_github());
        let releases: BTreeSet<&str> = on_github.map(|subject| subject.info().id.as_str()).collect();
        if Github::would_pass_limit(releases.len()) {
            events.warn(
                "GitHub tells of only 60 new releases an hour, so this may stop on the way; \
                 give --steps 50, or set GITHUB_TOKEN",
            );
        }
    }

    fn measure(&self, engine: &mut Engine<'_>, request: &SweepRequest) -> Result<SweepReport> {
        for (selection, of_cell) in self.cells.iter().zip(self.subjects.chunk_by(|a, b| a.cell.name == b.cell.name)) {
            let will_grow = selection.is_refined_by(request);
            if will_grow {
                engine.expect_long_sweep(&selection.cell);
            }
            engine.recheck_sweep(of_cell, is_extension(engine, of_cell, request.runs, will_grow))?;
        }
        passes::run(engine, &self.subjects, request.runs)?;
        // A night is whole only with its searches. If they are cut short, the next night starts where this one did.
        let has_searches_to_come = request.since_last && request.shard.is_none() && !self.subjects.is_empty();
        if !has_searches_to_come {
            self.note_as_swept(engine)?;
        }
        let runs = self.subjects.iter().flat_map(|subject| passes::own_runs(engine, subject));
        let stored = Vec::from_iter(runs.filter(|run| run.invocation != engine.invocation()).map(|run| run.time));
        stored.into_iter().for_each(|time| engine.count_stored_run(time));

        // The searches below pair their runs in their own way.
        let pairing = engine.work().pairing;
        // A shard sees too little to tell a step.
        if request.shard.is_some() {
            return Ok(self.report(engine, &self.subjects, request, pairing));
        }
        let of_cells = self.cells.iter().zip(self.subjects.chunk_by(|a, b| a.cell.name == b.cell.name));
        let mut inquiries = Vec::from_iter(of_cells.map(|(cell, own)| Inquiry::new(engine, cell, own, request)));
        for inquiry in &mut inquiries {
            if request.since_last {
                follow_up::run(engine, &self.session, inquiry)?;
            } else {
                inquiry.confirm(engine)?;
            }
        }
        if has_searches_to_come && !engine.is_cancelled() {
            self.note_as_swept(engine)?;
        }
        inquiries
            .iter_mut()
            .filter(|inquiry| inquiry.selection.is_refined_by(request))
            .try_for_each(|inquiry| refine::run(engine, inquiry))?;
        let subjects = Vec::from_iter(inquiries.iter_mut().flat_map(|inquiry| std::mem::take(&mut inquiry.subjects)));
        let bisects = inquiries.into_iter().flat_map(|inquiry| inquiry.searches).collect();
        Ok(SweepReport { bisects, ..self.report(engine, &subjects, request, pairing) })
    }

    fn note_as_swept(&self, engine: &mut Engine<'_>) -> Result<()> {
        if !self.is_of_history {
            return Ok(());
        }
        let (to, workloads) = (self.ends().newer.clone(), names(&self.session));
        let MachineId { name, host, .. } = self.cells[0].cell.machine.borrow().clone();
        let machine = name.or(self.shard.is_none().then_some(host));
        engine.store_mut().add_swept(Swept { to, workloads, shard: self.shard.clone(), machine })
    }

    fn report(
        &self,
        engine: &Engine<'_>,
        subjects: &[Subject],
        request: &SweepRequest,
        pairing: Pairing,
    ) -> SweepReport {
        // A night's anchors lie before its range.
        let start = self.cells.iter().map(|cell| cell.history.revisions()[0].info.position).min();
        let in_range = subjects.iter().filter(|subject| Some(subject.info().position) >= start);
        let rows = in_range.filter_map(|subject| engine.row(subject).cloned()).collect();
        let work = Work { pairing, ..engine.work() };
        let report = SweepReport::new(rows, engine.store(), &self.session.cells, request.min_effect, work);
        SweepReport { is_refined: request.refine || request.since_last, is_night: request.since_last, ..report }
    }
}

/// Whether the sweep has or will get `subjects` that none before it had, and adds no run to a row that has figures.
fn is_extension(engine: &Engine<'_>, subjects: &[Subject], runs: usize, will_grow: bool) -> bool {
    let is_new = |subject| engine.all_runs(subject).all(|run| run.purpose != Purpose::Sweep);
    let is_half_done = |subject| {
        let stored = engine.usable_samples(subject).into_iter().filter(|run| run.purpose == Purpose::Sweep);
        (1..runs).contains(&stored.count())
    };
    (will_grow || subjects.iter().any(is_new)) && !subjects.iter().any(is_half_done)
}

pub fn names(session: &Session<'_>) -> BTreeSet<String> {
    session.cells.iter().map(|cell| cell.name.clone()).collect()
}

/// The name for the project's files, if they are to be measured in place.
fn label(request: &SweepRequest, plan: &Plan, events: &Reporter<'_>) -> Option<String> {
    if request.label.is_some() {
        return request.label.clone();
    }
    let names_a_range = request.from.is_some()
        || request.to.is_some()
        || request.shard.is_some()
        || request.since_last
        || request.binaries.is_some()
        || plan.releases.is_some();
    let fits_a_folder = request.worktree || plan.cells.iter().all(CellPlan::is_custom);
    if names_a_range || !fits_a_folder || !session::project(plan, events).is_plain_folder() {
        return None;
    }
    // Nothing shows whether the files have changed, so each call is a new measurement.
    Some(format!("{:.3}", jiff::Timestamp::now()))
}

fn thinning(request: &SweepRequest) -> Thinning {
    match (request.steps, request.every) {
        (Some(steps), _) => Thinning::Steps(steps),
        (None, Some(stride)) => Thinning::Every(stride),
        (None, None) if request.refine => Thinning::Steps(STEPS_TO_REFINE),
        (None, None) => Thinning::Every(1),
    }
}
