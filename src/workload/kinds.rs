//! The choice among the built-in workloads.

use anyhow::{Result, bail};

use super::interface::{Kind, Workload};
use super::{custom, generator};
use crate::plan::{CellPlan, UsageError};
use crate::record::metric::{self, Metric};
use crate::record::{cell, did_you_mean};

fn find(name: &str) -> Option<&'static Kind> {
    inventory::iter::<Kind>().find(|kind| kind.names.iter().any(|known| known.eq_ignore_ascii_case(name.trim())))
}

/// The own name of the built-in workload that goes by `name`.
pub fn kind_named(name: &str) -> Option<&'static str> {
    find(name).map(|kind| kind.names[0])
}

pub fn kind_names() -> Vec<&'static str> {
    let mut names: Vec<&str> = inventory::iter::<Kind>().map(|kind| kind.names[0]).collect();
    names.sort_unstable();
    names
}

/// The cell's name, and its workload on so many threads.
pub fn open(plan: &CellPlan, threads: usize) -> Result<(String, Box<dyn Workload>)> {
    let kind = match (&plan.kind, &plan.run_command) {
        (Some(name), _) => find(name).ok_or_else(|| {
            UsageError(format!("there is no workload `{name}`\nhint: {}", did_you_mean(name, kind_names())))
        })?,
        (None, Some(_)) => &custom::KIND,
        (None, None) => &generator::KIND,
    };
    let name = cell::name(plan.name.as_deref().unwrap_or(kind.names[0]), &plan.axes);
    if plan.run_command.is_some() && !kind.takes_run_command {
        bail!(UsageError(format!(
            "{name} runs llama.cpp's {}, so it cannot take --run-cmd\nhint: leave out one of the two",
            kind.names[0]
        )));
    }
    if plan.run_command.is_none() && plan.arguments.iter().any(|word| word == "-m" || word == "--model") {
        bail!(UsageError("give the model before `--`, as --model FILE, so that it can be matched to commits".into()));
    }
    Ok((name, (kind.open)(plan, threads)))
}

/// The metric that the cell `name` is judged by. One that no run can give is refused before anything is built.
pub fn judged_metric(name: &str, plan: &CellPlan, workload: &dyn Workload) -> Result<Metric> {
    let own: Vec<&Metric> = plan.patterns.iter().map(|pattern| &pattern.metric).collect();
    let first_own = own.first().map(|metric| metric.name.as_str());
    let wanted = plan.metric.as_deref().or(first_own).unwrap_or(workload.usual_metric());

    let mut known: Vec<&str> = own.iter().map(|metric| metric.name.as_str()).collect();
    known.extend(workload.metrics());
    known.extend(metric::OF_ANY_PROCESS);
    known.push(metric::FAILURE);
    if !plan.sensors.is_empty() {
        known.extend(metric::OF_SENSORS);
    }
    let is_of_a_card = !plan.sensors.is_empty() && wanted.starts_with("device") && wanted.ends_with("_mem_mb");
    if !known.contains(&wanted) && !workload.gives(wanted) && !is_of_a_card {
        let hint = if metric::OF_SENSORS.contains(&wanted) {
            "add --sensor or --monitor-cmd".to_owned()
        } else if metric::OF_LOAD.contains(&wanted) {
            "it is a server's; choose one with --workload".to_owned()
        } else {
            format!("define it with --regex, or {}", did_you_mean(wanted, known))
        };
        bail!(UsageError(format!("there is no metric `{wanted}` in {name}\nhint: {hint}")));
    }
    let mut metric = own.into_iter().find(|metric| metric.name == wanted).cloned().unwrap_or(Metric::named(wanted));
    metric.higher_is_better |= plan.higher_is_better;
    Ok(metric)
}
