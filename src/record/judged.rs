//! What stands behind the verdict on one cell of a comparison.

use std::collections::BTreeMap;

use super::device::DeviceUse;
use super::pair::Pair;
use super::setup::Setup;
use super::verdict::PairVerdict;

/// The verdict on one of a cell's metrics.
#[derive(Clone, Debug)]
pub struct TestVerdict {
    pub metric: String,
    pub is_higher_better: bool,
    pub verdict: PairVerdict,
}

/// Each test of one cell, and what the two sides ran with.
#[derive(Clone, Debug, Default)]
pub struct Judged {
    /// One for each metric that was judged.
    pub tests: Vec<TestVerdict>,
    /// What people call a metric, such as `tg128 fa=1`, where the program's output gave it a name.
    pub labels: BTreeMap<String, String>,
    pub setups: Pair<Setup>,
    pub devices: Pair<Option<DeviceUse>>,
}

impl Judged {
    pub fn label<'a>(&'a self, metric: &'a str) -> &'a str {
        self.labels.get(metric).map_or(metric, String::as_str)
    }
}
