//! What the engine is told of the operation that it serves.

use std::time::Duration;

use crate::record::{Pair, RevisionInfo};

/// The commands that measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// The user's `--budget`.
    pub(super) time: Option<Duration>,
}

impl Operation {
    pub fn new(kind: OperationKind, _ends: Pair<&RevisionInfo>, _min_effect: f64, time: Option<Duration>) -> Self {
        Self { kind, time }
    }
}
