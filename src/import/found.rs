//! What an import gives.

use crate::record::{Container, Metrics, Quirk, Status};

/// One run, with whatever its file says about it.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Where in the text it stands.
    pub(super) offset: usize,
    pub commit: Option<String>,
    pub subject: String,
    pub container: Option<Container>,
    /// `main`, or `llama-bench` and its test.
    pub workload: String,
    /// The model and the settings, where the file gives them.
    pub settings: String,
    pub is_from_sheet: bool,
    /// Tells it from other runs, where its figures depend on how it was imported.
    pub identity: Option<String>,
    pub failure: Option<Status>,
    pub quirks: Vec<Quirk>,
    pub metrics: Metrics,
    /// A `llama-bench` test's name and its tokens per second.
    pub test: Option<(String, f64)>,
}
