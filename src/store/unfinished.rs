//! The line of the journal that lets a search resume.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::InvocationId;

/// The calls that have worked on a question and left it open. The latest line for each question holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// A digest of the command, its ends and its cells.
    pub question: String,
    /// There are none once it has been answered.
    pub invocations: Vec<InvocationId>,
    pub time: Timestamp,
}
