//! What a bisect expects before it has searched: its suspects, and its cost.

use anyhow::Result;

use super::goal::Goal;
use crate::engine::Engine;
use crate::history::{self, History};
use crate::record::{RevisionInfo, Row, counted};
use crate::search::Effort;

/// So many suspects are named where people read them.
pub const SUSPECTS_NAMED: usize = 3;

/// What a dry run says.
pub struct Forecast {
    /// The rows that the bisect may fill.
    pub rows: Vec<Row>,
    /// Each revision after the good end with its chance, the likeliest first.
    pub suspects: Vec<(RevisionInfo, f64)>,
    /// The builds or downloads that a plain step takes, with the ends.
    pub builds: usize,
    pub runs: usize,
}

impl Forecast {
    pub(super) fn new(rows: Vec<Row>, history: &dyn History, goal: &Goal) -> Result<Self> {
        let chances = goal.chances(history)?;
        let suspect = |index: usize| (RevisionInfo::clone(&history.revisions()[index].info), chances[index]);
        let suspects: Vec<_> = history::likeliest_first(&chances).into_iter().map(suspect).collect();
        let Effort { builds, runs } = Effort::for_suspects(suspects.len());
        // Each end has a first run, which shows the tests.
        Ok(Self { rows, suspects, builds, runs: runs + 2 })
    }
}

/// Says what a search among so many `suspects` will cost from here, if each run takes so many `seconds`.
pub fn announce_cost(engine: &Engine<'_>, suspects: usize, seconds: f64) {
    let Effort { builds, runs } = Effort::for_suspects(suspects);
    // The ends have been built.
    let builds = builds.saturating_sub(2);
    let each_build = engine.work().build_time.as_secs_f64() / engine.work().builds.max(1) as f64;
    let minutes = ((builds as f64 * each_build + runs as f64 * seconds) / 60.0).ceil() as usize;
    engine.events().note(format!(
        "a plain step takes about {} to build or fetch, {runs} runs and {} from here",
        counted(builds, "revision"),
        counted(minutes.max(1), "minute")
    ));
}
