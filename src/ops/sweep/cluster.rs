//! A sweep whose shards run as a Slurm job array.

use std::collections::BTreeSet;

use anyhow::Result;

use super::report::SweepReport;
use super::request::SweepRequest;
use super::run::{Planned, names};
use super::shard;
use crate::engine::{Event, Reporter, Subject, Work};
use crate::ops::slurm::{Array, TaskCommand};
use crate::record::{Row, SetupText, digest};
use crate::store::Store;
use crate::system::process::Cancel;

/// How a sweep is handed to Slurm.
pub struct Cluster {
    pub shards: u32,
    /// The sweep's command line up to `--`, without its range, its folder and what concerns the cluster.
    pub flags: Vec<String>,
    /// The command line from `--` on.
    pub arguments: Vec<String>,
    pub sbatch_options: Vec<String>,
}

fn array(planned: &Planned<'_>, request: &SweepRequest, cluster: &Cluster) -> Result<Array> {
    // A branch may move while tasks wait, and all must cut the same range.
    let mut flags = cluster.flags.clone();
    flags.push(format!("--from={}", planned.ends().older.id));
    flags.push(format!("--to={}", planned.ends().newer.id));
    // The machine is left out, since another login node may pick the job up.
    let describe = |subject: &Subject| {
        let SetupText { model, arguments, build, .. } = subject.setup.text();
        format!("{} {model} {arguments} {build}", subject.cell.name)
    };
    let mut work = format!("{} {}", digest(BTreeSet::from_iter(planned.subjects.iter().map(describe))), request.runs);
    if planned.session.plan.fresh {
        work += &jiff::Timestamp::now().to_string();
    }
    let command = TaskCommand { flags, arguments: cluster.arguments.clone() };
    Array::new(&planned.session.plan.out, cluster.shards, &command, &work, &cluster.sbatch_options)
}

/// The rows that the sweep would fill, and the script that would be submitted.
pub fn plan_on_cluster(request: &SweepRequest, cluster: &Cluster, on: &dyn Fn(&Event)) -> Result<(Vec<Row>, String)> {
    let events = Reporter::new(on);
    let planned = Planned::new(request, &events, &Cancel::default())?;
    Ok((planned.subjects.iter().map(Subject::empty_row).collect(), array(&planned, request, cluster)?.script))
}

/// Submits the shards, waits for them and merges them.
pub fn sweep_on_cluster(
    request: &SweepRequest,
    cluster: &Cluster,
    on: &dyn Fn(&Event),
    cancel: &Cancel,
) -> Result<SweepReport> {
    let events = Reporter::new(on);
    let planned = Planned::new(request, &events, cancel)?;
    let mut store = Store::open(&planned.session.plan.out)?;
    let runs = array(&planned, request, cluster)?.run(&mut store, &events, cancel)?;
    let (names, range) = (names(&planned.session), shard::range_name(&planned.subjects));
    let mut rows = store.results.oldest_first();
    rows.retain(|row| {
        let is_ours =
            row.setup.shard.as_ref().is_some_and(|shard| shard.range == range && shard.count == cluster.shards);
        is_ours && names.contains(&row.workload) && !row.is_reference()
    });
    Ok(SweepReport::new(rows, &store, &planned.session.cells, request.min_effect, Work { runs, ..Work::default() }))
}
