//! Shorter forms of a workload, with which a search is quicker once it is known which test has moved.

mod bench;
mod generator;
mod server;
mod tables;
#[cfg(test)]
mod tests;

pub use bench::USUAL_REPEATS;
pub(super) use bench::of_bench;
pub(super) use generator::of_generator;
pub(super) use server::of_server;
pub(super) use tables::{of_batched_bench, of_sweep_bench};

use crate::llama::flags;
use crate::record::Sample;
use crate::record::metric::{self, TOKEN_MS, TOKENS_PER_S};
use crate::settings::CellPlan;

/// So many generated tokens still give a steady time for each.
const FEW_TOKENS: u64 = 32;
/// A prompt of this length fills the usual batch, so it runs the same kernels as a longer one.
const ONE_BATCH: u64 = 512;
/// Each form that is tried costs a load of the model, so one must take at most this share of the next one's time.
const WORTH_A_TRY: f64 = 0.75;

/// A plan that measures one test of another plan in less time.
#[derive(Clone, Debug)]
pub struct Form {
    /// It is judged by `metric` alone.
    pub plan: CellPlan,
    /// The name that the test has in it.
    pub metric: String,
    /// Its expected time beyond loading, as a share of the whole workload's.
    pub share: f64,
}

/// The shorter forms of one test.
#[derive(Clone, Debug, Default)]
pub struct Forms {
    /// The test without the others, at the user's own sizes and repeats. Where there is none, the whole plan is that.
    pub alone: Option<Form>,
    /// Forms that cost less than that and may still show the change, cheapest first.
    pub cheaper: Vec<Form>,
}

/// The workload that is to be shortened, and the test that has moved in it.
pub struct Whole<'a> {
    plan: &'a CellPlan,
    /// All of the program's arguments, with those that the workload adds.
    arguments: &'a [String],
    /// For a rate, the time per token that says the same.
    metric: &'a str,
    run: &'a Sample,
}

/// The shorter forms of `plan` on so many threads, for its test `metric`. `run` is a good run of the whole plan.
pub fn forms(plan: &CellPlan, threads: usize, metric: &str, run: &Sample) -> Forms {
    let Ok((_, workload)) = super::open(plan, threads) else { return Forms::default() };
    // Nothing says which part of the output the user's own pattern reads.
    if !plan.patterns.is_empty() {
        return Forms::default();
    }
    let time = metric::time_for_rate(metric).filter(|time| run.labels.contains_key(time));
    let arguments = &workload.command_line().arguments;
    let whole = Whole { plan, arguments, metric: time.as_deref().unwrap_or(metric), run };
    let Forms { alone, mut cheaper } = workload.shorter(&whole).unwrap_or_default();

    let mut alone = alone.filter(|form| form.share < 0.99);
    let mut dearer = alone.as_ref().map_or(1.0, |form| form.share);
    cheaper.sort_by(|a, b| b.share.total_cmp(&a.share));
    cheaper.retain(|form| {
        let is_worth_a_try = form.share <= WORTH_A_TRY * dearer;
        if is_worth_a_try {
            dearer = form.share;
        }
        is_worth_a_try
    });
    cheaper.reverse();
    for form in alone.iter_mut().chain(&mut cheaper) {
        if time.is_some() {
            form.metric = form.metric.replace(TOKEN_MS, TOKENS_PER_S);
        }
        form.plan.metric = Some(form.metric.clone());
        form.plan.further_metrics.clear();
    }
    Forms { alone, cheaper }
}

impl Whole<'_> {
    /// Whether the test is memory or load time, which need almost no tokens.
    fn is_cost(&self) -> bool {
        metric::cost(self.metric).is_some() || self.metric.ends_with("_mem_mb")
    }

    fn figure(&self, metric: &str) -> Option<f64> {
        self.run.metrics.get(metric).copied()
    }

    /// The plan with other values for some flags. A flag with no value is left out.
    fn with(&self, changes: &[(&str, Option<String>)]) -> CellPlan {
        let mut plan = self.plan.clone();
        for (flag, value) in changes {
            plan.arguments = flags::without(&plan.arguments, flag);
            plan.arguments.extend(value.iter().flat_map(|value| [(*flag).to_owned(), value.clone()]));
        }
        plan
    }
}

/// A flag with this number.
fn set(flag: &str, count: u64) -> (&str, Option<String>) {
    (flag, Some(count.to_string()))
}

/// The depths to try for a test at `depth`, each a whole number of batches.
fn depths(depth: u64, batch: u64) -> [u64; 3] {
    [0, depth / 4 / batch.max(1) * batch, depth]
}
