//! What a call writes of itself into its results folder, besides its runs.

use std::rc::Rc;

use anyhow::Result;

use super::cell::Cell;
use super::work::Work;
use crate::store::{Presence, Store};

/// Nothing is written before the first build, so a call that is refused leaves no folder behind.
pub struct Attendance {
    /// The repository's web address.
    pub origin: Option<String>,
    command: String,
    has_begun: bool,
    /// What `llamatrack status` reads. It is `None` where it cannot be written.
    presence: Option<Presence>,
}

impl Attendance {
    pub fn new(origin: Option<String>, command: &str) -> Self {
        Self { origin, command: command.to_owned(), has_begun: false, presence: None }
    }

    /// Opens the journal before anything is built, so that nothing is measured that cannot be stored.
    pub fn begin(&mut self, store: &mut Store, cells: &[Rc<Cell>]) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        store.set_origin(self.origin.clone())?;
        self.presence = Presence::announce(store.dir(), self.command.clone()).ok();
        store.define(cells.iter().flat_map(|cell| cell.metrics().map(|metric| (cell.name.as_str(), metric))))
    }

    pub fn publish(&self, work: Work) {
        if let Some(presence) = &self.presence {
            // A stale count is not worth a failed measurement.
            let _ = presence.update(work.builds, work.runs);
        }
    }
}
