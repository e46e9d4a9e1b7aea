//! The last column of `results.csv`: what `import` must know of a row, and no other column says.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::results::Results;
use crate::record::metric::Metric;
use crate::record::{Conditions, Quirk, Row, Sample, Setup, SetupValues, Shard, comparable};

/// One cell of the column, which holds it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForImport {
    pub position: u64,
    /// Equal for rows between which only `quirks` can make a seam. The column `setup` also tells shards apart.
    pub series: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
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
    series: HashMap<&'a Setup, (String, Option<Shard>)>,
    has_line: bool,
}

fn is_on_the_line(row: &Row) -> bool {
    row.samples.iter().any(Sample::is_swept) && !row.revision.is_edited()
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
            let Conditions { setup, quirks, compiler, .. } = row.conditions();
            setup.shard.is_some() || !quirks.is_empty() || compiler.is_some() || (has_line && !is_on_the_line(row))
        };
        (!metrics.is_empty() || rows.iter().any(says_more)).then(|| Self { metrics, series: series(rows), has_line })
    }

    pub fn cell(&self, row: &Row) -> String {
        let (mut series, shard) = self.series[&row.setup].clone();
        series.extend(row.conditions().compiler.map(|compiler| format!(" {compiler}")));
        let cell = ForImport {
            position: row.revision.position,
            series,
            shard,
            quirks: row.quirks.clone(),
            metrics: self.metrics.get(row.workload.as_str()).cloned().unwrap_or_default(),
            is_off_the_line: self.has_line && !is_on_the_line(row),
        };
        serde_json::json!(cell).to_string()
    }
}

/// A name for each setup, which shards share with all that they can be levelled with. Each of those becomes a shard.
fn series<'a>(rows: &[&'a Row]) -> HashMap<&'a Setup, (String, Option<Shard>)> {
    let mut shards_first = Vec::from_iter(rows.iter().map(|row| &row.setup));
    shards_first.sort_by_key(|setup| setup.shard.is_none());
    let mut first_shards: Vec<&Setup> = Vec::new();
    let mut series = HashMap::default();
    for setup in shards_first {
        series.entry(setup).or_insert_with(|| {
            let is_related = |first: &&Setup| {
                comparable(Conditions::of(first), Conditions::of(setup), None).differences().is_empty()
            };
            let related = first_shards.iter().copied().find(is_related);
            if related.is_none() && setup.shard.is_some() {
                first_shards.push(setup);
            }
            let name =
                Setup::new(SetupValues { shard: None, ..SetupValues::clone(related.unwrap_or(setup)) }).label(&[]);
            let whole = || Shard { index: 0, count: 1, range: setup.label(&[]), own: [0, u32::MAX.into()] };
            (name, setup.shard.clone().or(related.map(|_| whole())))
        });
    }
    series
}
