//! `compare`: finds the two sides that a user has named.

use std::time::Duration;

use anyhow::{Result, bail};

use super::opened::{CompareReport, Opened};
use crate::artifact::cache;
use crate::engine::{Event, Reporter};
use crate::history::Revision;
use crate::llama::flags;
use crate::ops::lineage::{self, Named};
use crate::ops::session::{self, Assignment, Session};
use crate::ops::{Error, Settings, whole_outcome};
use crate::record::{Pair, Row, Side};
use crate::settings::{CellPlan, Plan, UsageError};
use crate::system::git;
use crate::system::process::Cancel;

/// The side that is the working tree, unless a branch or a file has this name.
pub const WORKING_TREE: &str = "worktree";

/// Asks how one revision or prebuilt program stands to another.
#[derive(Clone, Debug)]
pub struct CompareRequest {
    /// The smallest change that is sure to be found: 0.05, the default, is 5%.
    pub min_effect: f64,
    /// How long it may take. Without this it stops after 2,000 runs.
    pub budget: Option<Duration>,
    /// Whether `b` is judged against its merge base with `a`, as in `A...B`. A pull request always is.
    pub from_merge_base: bool,
    /// How the second side's settings differ from the first's.
    pub(crate) changes: SideChanges,
    settings: Settings,
    sides: Pair<String>,
}

/// Settings that only one side of a comparison has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SideChanges {
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub build_options: Vec<String>,
}

impl SideChanges {
    fn applied_to(&self, cell: &CellPlan) -> CellPlan {
        let mut changed = cell.clone();
        changed.arguments = match cell.run_command {
            Some(_) => [&cell.arguments[..], &self.arguments].concat(),
            None => flags::overridden(&cell.arguments, &self.arguments),
        };
        changed.variables.extend(self.variables.iter().cloned());
        changed.build.options.extend(self.build_options.iter().cloned());
        changed
    }
}

impl CompareRequest {
    /// Each side is a revision, a pull request, `worktree`, or the path of a prebuilt program.
    /// Changes are those of `b` against `a`.
    pub fn new(settings: Settings, a: &str, b: &str) -> Self {
        let sides = Pair { older: a.to_owned(), newer: b.to_owned() };
        Self {
            min_effect: settings.usual_min_effect(),
            budget: None,
            from_merge_base: false,
            changes: SideChanges::default(),
            settings,
            sides,
        }
    }

    /// The plan, with the second side's cells after the first's if they differ.
    pub(in crate::ops) fn plan(&self, events: &Reporter<'_>) -> Result<Plan> {
        let first = self.settings.plan(events)?;
        let mut plan = first.clone();
        if self.changes == SideChanges::default() {
            return Ok(plan);
        }
        for cell in &first.cells {
            if cell.build.command.is_some() && !self.changes.build_options.is_empty() {
                bail!(UsageError("--b-build-option cannot reach --build-cmd\nhint: leave out one of the two".into()));
            }
            let changed = self.changes.applied_to(cell);
            if changed.arguments == cell.arguments && changed.variables == cell.variables && changed.build == cell.build
            {
                bail!(UsageError("the first side has those settings too\nhint: give them only with --b-…".into()));
            }
            plan.cells.push(changed);
        }
        Ok(plan)
    }

    pub(in crate::ops) fn open<'a>(
        &self,
        plan: &'a Plan,
        events: &'a Reporter<'a>,
        cancel: &Cancel,
    ) -> Result<Opened<'a>> {
        session::check_min_effect(self.min_effect)?;
        let texts = self.sides.as_ref().map(String::as_str);
        let project = session::project(plan, events);
        let needs_repo = !project.is_path(texts.older) || !project.is_path(texts.newer);
        if project.is_path(texts.newer) && !self.changes.build_options.is_empty() {
            bail!(UsageError(format!("{} is built already\nhint: --b-build-option needs a revision", texts.newer)));
        }
        let session = Session::open(plan, needs_repo, events, cancel)?;
        let unnamed =
            Pair { older: side_with_no_ref(&session, texts.older)?, newer: side_with_no_ref(&session, texts.newer)? };
        let mut cells = session.assign(|cell| {
            let text_of = |side: Side| if unnamed[side].is_some() { "HEAD" } else { texts[side] };
            let named = Pair { older: text_of(Side::Older), newer: text_of(Side::Newer) };
            let found = session.project.sides(named, &cell.planner)?;
            Ok(Pair {
                older: unnamed.older.as_ref().map_or(found.older, |side| side.revision.clone()),
                newer: unnamed.newer.as_ref().map_or(found.newer, |side| side.revision.clone()),
            })
        })?;
        let default_branch = unnamed.newer.as_ref().and_then(|side| side.default_branch.as_ref());
        let default_branch = default_branch.map(|plan| session::project(plan, events));
        let merged = cells[0].work.newer.info.pull_request().filter(|_| unnamed.newer.is_none());
        let named = match texts.map(git::pull_request_number) {
            Pair { older: None, newer: Some(number) } if merged == Some(number) => Named::Merge,
            Pair { older: None, newer: Some(_) } => Named::PullRequest { default_branch: default_branch.as_ref() },
            _ if self.from_merge_base => Named::Branch,
            _ => Named::Revision,
        };
        let mut remark = None;
        for Assignment { work: sides, .. } in &mut cells {
            let older = lineage::older_side(&session.project, sides.as_ref(), texts.older, named)?;
            (sides.older, remark) = (older.revision, older.remark);
        }
        let newer_cells =
            cells.split_off(self.settings.plan(events)?.cells.len()).into_iter().map(|each| each.cell).collect();
        events.resolved("A", &cells[0].work.older.info);
        events.resolved("B", &cells[0].work.newer.info);
        Ok(Opened {
            session,
            cells,
            newer_cells,
            lineage: remark,
            failures: whole_outcome::FAILURES_TO_RUN,
            min_effect: self.min_effect,
            budget: self.budget,
            is_check: false,
        })
    }

    /// The rows that it would fill.
    pub(crate) fn dry_run(&self, on: &dyn Fn(&Event)) -> Result<Vec<Row>> {
        let events = Reporter::new(on);
        self.open(&self.plan(&events)?, &events, &Cancel::default())?.planned_rows()
    }
}

/// A side that no reference of the user's repository leads to.
struct Unnamed {
    revision: Revision,
    /// For a pull request, a plan whose repository holds the remote's default branch.
    default_branch: Option<Plan>,
}

/// The working tree or a pull request that is not merged, if `text` names one of those.
fn side_with_no_ref(session: &Session<'_>, text: &str) -> Result<Option<Unnamed>> {
    let number = git::pull_request_number(text);
    let may_be_one = text == WORKING_TREE || number.is_some();
    let is_release = number.is_some() && session.project.may_use_releases();
    if !may_be_one || is_release || session.project.is_path(text) || session.project.commit(text).is_ok() {
        return Ok(None);
    }
    let Some(number) = number else {
        return Ok(Some(Unnamed { revision: session.project.working_tree()?, default_branch: None }));
    };
    session.events.note(format!("pull request #{number} is not merged, so it is fetched into the cache"));
    let folder = session.plan.cache_dir()?.join(cache::CLONES);
    let fetched = session.project.repo()?.repo.fetch_pull_request(number, &folder)?;
    if fetched.default_branch.is_none() {
        session.events.warn("the remote's default branch could not be fetched, so the merge base is with yours");
    }
    session.beware_of(&fetched.request);
    let plan_in = |repo| Plan { repo, ..session.plan.clone() };
    let revision = session::project(&plan_in(fetched.request), session.events).commit("HEAD")?;
    Ok(Some(Unnamed { revision, default_branch: fetched.default_branch.map(plan_in) }))
}

/// Measures two revisions side by side, until a change is shown or ruled out.
///
/// If it is cancelled while it measures, it reports [`crate::PairVerdict::Stopped`] with what it has seen.
pub fn compare(request: &CompareRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<CompareReport, Error> {
    let events = Reporter::new(on);
    let plan = request.plan(&events).map_err(Error::of)?;
    request.open(&plan, &events, cancel).and_then(|opened| opened.judge()).map_err(Error::of)
}
