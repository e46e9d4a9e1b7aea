//! The last column of `results.csv`: what `import` must know of a row, and no other column says.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::results::Results;
use crate::analysis::is_swept;
use crate::record::metric::Metric;
use crate::record::{Conditions, Quirk, Row};

/// One cell of the column, which holds it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForImport {
    pub position: u64,
    /// Equal for rows between which only `quirks` can make a seam.
    pub series: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quirks: Vec<Quirk>,
    /// Those of the cell whose names do not show their unit or direction.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Metric>,
    /// Only a bisect or a comparison measured it, beside a history that was swept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_off_the_line: bool,
}

/// The cells for the rows of one file.
pub struct ImportColumn<'a> {
    metrics: BTreeMap<&'a str, Vec<Metric>>,
    has_line: bool,
}

fn is_on_the_line(row: &Row) -> bool {
    is_swept(row) && !row.revision.is_edited()
}

fn group(row: &Row) -> usize {
    row.scale.map_or(0, |scale| scale.group)
}

impl<'a> ImportColumn<'a> {
    pub const NAME: &'static str = "for_import";

    /// `None` where the other columns say it all.
    pub fn of(rows: &[&'a Row], results: &'a Results) -> Option<Self> {
        let mut metrics: BTreeMap<&str, Vec<Metric>> = BTreeMap::new();
        for (workload, metric) in results.defined_metrics() {
            metrics.entry(workload).or_default().push(metric.clone());
        }
        metrics.values_mut().for_each(|own| own.sort_by(|a, b| a.name.cmp(&b.name)));
        let has_line = rows.iter().any(|row| is_on_the_line(row));
        let says_more = |row: &&Row| {
            let Conditions { quirks, compiler, .. } = row.conditions();
            group(row) > 0 || !quirks.is_empty() || compiler.is_some() || (has_line && !is_on_the_line(row))
        };
        (!metrics.is_empty() || rows.iter().any(says_more)).then_some(Self { metrics, has_line })
    }

    pub fn cell(&self, row: &Row) -> String {
        let mut series = row.setup.label(&[]);
        series.extend((group(row) > 0).then(|| format!(" part {}", group(row))));
        series.extend(row.conditions().compiler.map(|compiler| format!(" {compiler}")));
        let cell = ForImport {
            position: row.revision.position,
            series,

            quirks: row.quirks.clone(),
            metrics: self.metrics.get(row.workload.as_str()).cloned().unwrap_or_default(),
            is_off_the_line: self.has_line && !is_on_the_line(row),
        };
        serde_json::json!(cell).to_string()
    }
}
