//! `check`: the working tree against a baseline.

use std::time::Duration;

use anyhow::{Result, bail};

use super::opened::{CompareReport, Opened};
use crate::engine::{Event, Reporter};
use crate::ops::lineage::{self, Named};
use crate::ops::session::{self, Session};
use crate::ops::{Error, Settings, whole_outcome};
use crate::record::{Pair, Row};
use crate::settings::UsageError;
use crate::system::process::Cancel;

/// Asks whether the working tree is worse than a baseline. It never uses a stored run.
#[derive(Clone, Debug)]
pub struct CheckRequest {
    /// The smallest regression that is sure to be found: 0.05, the default, is 5%.
    pub min_effect: f64,
    /// How long it may take. Without this it stops after 2,000 runs.
    pub budget: Option<Duration>,
    /// The user has named no baseline.
    pub(crate) is_of_uncommitted_work: bool,
    settings: Settings,
    baseline: String,
}

impl CheckRequest {
    /// `baseline` is the revision that is known to be good. A branch is judged against its merge base with that.
    pub fn new(settings: Settings, baseline: &str) -> Self {
        let min_effect = settings.usual_min_effect();
        Self { min_effect, budget: None, is_of_uncommitted_work: false, settings, baseline: baseline.to_owned() }
    }

    fn open<'a>(&'a self, events: &'a Reporter<'a>, cancel: &Cancel) -> Result<Opened<'a>> {
        session::check_min_effect(self.min_effect)?;
        let session = Session::open(self.settings.plan(events)?, true, events, cancel)?;
        let given = Pair { older: session.project.commit(&self.baseline)?, newer: session.project.working_tree()? };
        if self.is_of_uncommitted_work {
            let hint = "to judge a branch, give the one that it will join, as in --baseline master";
            if !given.newer.info.is_edited() {
                bail!(UsageError(format!("there is no uncommitted work to judge\nhint: {hint}")));
            }
            events.warn(format!("only uncommitted work is judged; {hint}"));
        }
        // `git bisect` holds every commit to one baseline, and must skip one that is broken for another reason.
        let is_bisecting = session.project.repo()?.repo.is_bisecting();
        let named = if is_bisecting { Named::Revision } else { Named::Checkout };
        let older = lineage::older_side(&session.project, given.as_ref(), &self.baseline, named)?;
        let sides = Pair { older: older.revision, ..given };
        events.resolved("baseline", &sides.older.info);
        events.resolved("judged", &sides.newer.info);
        let cells = session.assign(|_| Ok(sides.clone()))?;
        Ok(Opened {
            session,
            cells,
            newer_cells: Vec::new(),
            lineage: older.remark,
            failures: if is_bisecting { &[] } else { whole_outcome::FAILURES_AT_A_GATE },
            min_effect: self.min_effect,
            budget: self.budget,
            is_check: true,
        })
    }

    /// The rows that it would fill.
    pub(crate) fn dry_run(&self, on: &dyn Fn(&Event)) -> Result<Vec<Row>> {
        self.open(&Reporter::new(on), &Cancel::default())?.planned_rows()
    }
}

/// Judges the working tree, with its uncommitted work, at odds of 1,000 to 1 both ways.
///
/// If it is cancelled while it measures, it reports [`crate::PairVerdict::Stopped`] with what it has seen.
pub fn check(request: &CheckRequest, on: &dyn Fn(&Event), cancel: &Cancel) -> Result<CompareReport, Error> {
    request.open(&Reporter::new(on), cancel).and_then(|opened| opened.judge()).map_err(Error::of)
}
