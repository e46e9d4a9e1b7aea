//! What the engine is told of the operation that it serves.

use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;

use super::cell::Cell;
use crate::record::{Pair, RevisionInfo, digest};

/// The commands that measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum OperationKind {
    Sweep,
    Bisect,
    Compare,
    Check,
    Explain,
}

/// One call of a command that measures.
#[derive(Clone, Debug)]
pub struct Operation {
    pub(super) kind: OperationKind,
    ends: Pair<String>,
    /// Relative: 0.05 is 5%.
    pub(super) min_effect: f64,
    /// The user's `--budget`.
    pub(super) time: Option<Duration>,
}

impl Operation {
    pub fn new(kind: OperationKind, ends: Pair<&RevisionInfo>, min_effect: f64, time: Option<Duration>) -> Self {
        Self { kind, ends: ends.map(|end| end.id.clone()), min_effect, time }
    }

    /// Equal for a call that carries this one on, even with another budget.
    pub(super) fn question(&self, cells: &[Rc<Cell>]) -> String {
        let cells = Vec::from_iter(cells.iter().map(|cell| (&cell.name, &cell.run, &cell.plan.build.command)));
        digest([serde_json::json!([self.kind, self.ends, cells]).to_string()])
    }
}
