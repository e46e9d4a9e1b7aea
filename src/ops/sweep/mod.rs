//! `sweep`: measures a range of revisions, and finds the steps in it.

mod cluster;
mod confirm;
mod excerpt;
mod follow_up;
mod leads;
mod night;
mod numbers;
mod passes;
mod references;
mod refine;
mod report;
mod request;
mod run;
mod select;
mod shard;
#[cfg(test)]
mod simulated_nights;

pub use cluster::{Cluster, plan_on_cluster, sweep_on_cluster};
pub use report::{SweepReport, SweepRow};
pub use request::{ShardChoice, SweepRequest};
pub use run::{dry_run, sweep};
