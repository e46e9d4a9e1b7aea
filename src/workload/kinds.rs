//! The choice among the built-in workloads.

use anyhow::{Result, bail};

use super::interface::{Kind, Workload};
use super::{custom, generator, other_program};
use crate::llama::programs;
use crate::record::metric::{self, Metric};
use crate::record::{cell, did_you_mean};
use crate::settings::{CellPlan, Pattern, UsageError};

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
    if let Some(tool) = plan.kind.as_deref().and_then(programs::other_named) {
        let name = cell::name(plan.name.as_deref().unwrap_or(tool.name), &plan.axes);
        return Ok((name, other_program::open(tool, plan, threads)));
    }
    let kind = match (&plan.kind, &plan.run_command) {
        (Some(name), _) => find(name).ok_or_else(|| {
            let nearest = did_you_mean(name, kind_names());
            UsageError(format!(
                "there is no workload or llama.cpp program `{name}`\n\
                 hint: {nearest}; give words in front of the program as --wrap, and any other program as --run-cmd"
            ))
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
    let workload = (kind.open)(plan, threads);
    if plan.name.is_none() && !workload.is_server() && !plan.requests.description().is_empty() {
        bail!(UsageError(format!("{name} is no server, so it takes no requests\nhint: add --workload server")));
    }
    Ok((name, workload))
}

/// The metric that the cell `name` is judged by. One that no run can give is refused before anything is built.
pub fn judged_metric(name: &str, plan: &CellPlan, workload: &dyn Workload) -> Result<Metric> {
    let first_own = plan.patterns.first().map(|pattern| pattern.metric.name.as_str());
    let wanted = plan.metric.as_deref().or(first_own).unwrap_or(workload.usual_metric());
    further_metrics(name, plan, workload)?;
    metric_named(wanted, name, plan, workload)
}

/// The other metrics that the user has named, each once.
pub fn further_metrics(name: &str, plan: &CellPlan, workload: &dyn Workload) -> Result<Vec<Metric>> {
    let mut metrics = Vec::new();
    for wanted in plan.metric.iter().chain(&plan.further_metrics) {
        let metric = metric_named(wanted, name, plan, workload)?;
        if !metrics.contains(&metric) {
            metrics.push(metric);
        }
    }
    if let Some(alone) = metrics.iter().find(|metric| !metric.is_figure())
        && metrics.len() > 1
    {
        bail!(UsageError(format!("--metric {} cannot be judged with others\nhint: give it alone", alone.name)));
    }
    Ok(metrics.into_iter().skip(1).collect())
}

fn metric_named(wanted: &str, name: &str, plan: &CellPlan, workload: &dyn Workload) -> Result<Metric> {
    let own: Vec<&Metric> = plan.patterns.iter().map(|pattern| &pattern.metric).collect();
    let mut known: Vec<&str> = own.iter().map(|metric| metric.name.as_str()).collect();
    known.extend(workload.metrics());
    known.extend(metric::OF_ANY_PROCESS);
    known.extend([metric::BUFFER_MEM_MB, metric::BUILD_S, metric::FAILURE]);
    if workload.command_line().tool().is_some() {
        known.push(metric::BINARY_KB);
    }
    if !plan.sensors.is_empty() {
        known.extend(metric::OF_SENSORS);
    }
    let is_of_a_card = !plan.sensors.is_empty() && wanted.starts_with("device") && wanted.ends_with("_mem_mb");
    let of_a_row = plan.patterns.iter().find_map(|pattern| pattern.row_metric(wanted));
    if !known.contains(&wanted) && !workload.gives(wanted) && !is_of_a_card && of_a_row.is_none() {
        let hint = if metric::OF_SENSORS.contains(&wanted) {
            "add --sensor or --monitor-cmd".to_owned()
        } else if metric::OF_LOAD.contains(&wanted) {
            "it is a server's; choose one with --workload".to_owned()
        } else {
            format!("define it with --regex, or {}", did_you_mean(wanted, known))
        };
        bail!(UsageError(format!("there is no metric `{wanted}` in {name}\nhint: {hint}")));
    }
    let defined = own.into_iter().find(|metric| metric.name == wanted).cloned().or(of_a_row);
    // Beside a rate of the user's, a time or a memory of ours is still a cost.
    let may_be_turned = defined.is_some() || plan.further_metrics.is_empty();
    let mut metric = defined.unwrap_or(Metric::named(wanted));
    match plan.higher_is_better {
        Some(true) if may_be_turned => metric.higher_is_better = true,
        Some(false) if pattern_of(wanted, plan).is_some_and(|own| !own.is_direction_set) => {
            metric.higher_is_better = false;
        }
        _ => {}
    }
    Ok(metric)
}

fn pattern_of<'a>(name: &str, plan: &'a CellPlan) -> Option<&'a Pattern> {
    let own = plan.patterns.iter().find(|pattern| pattern.metric.name == name);
    own.or_else(|| plan.patterns.iter().find(|pattern| pattern.row_metric(name).is_some()))
}

/// Refuses to turn `plan`'s first metric if it is plainly a cost, and the switch fits another metric of `all` cells.
pub fn check_turning(metric: &Metric, plan: &CellPlan, all: &[CellPlan]) -> Result<()> {
    let is_cost = |own: &Pattern| own.has_direction && !own.metric.higher_is_better;
    let switched = all.iter().filter(|cell| cell.higher_is_better == Some(true));
    if metric.higher_is_better
        && plan.metric.is_none()
        && pattern_of(&metric.name, plan).is_some_and(is_cost)
        && let Some(other) = switched.flat_map(|cell| &cell.patterns).find(|own| !is_cost(own))
    {
        bail!(UsageError(format!(
            "higher-is-better may be meant for {}, but it would also make a rise in {} a gain\n\
             hint: set it in the `metrics` table of each metric that it is for, or name one with --metric",
            other.metric.name, metric.name
        )));
    }
    Ok(())
}

/// What to say of a judged `metric` whose direction is a guess, or was turned against its name or unit.
pub fn doubt_on_direction(metric: &Metric, plan: &CellPlan) -> Option<String> {
    let (name, way) = (&metric.name, if metric.higher_is_better { "fall" } else { "rise" });
    let (by_itself, is_shown) = match pattern_of(name, plan) {
        Some(own) => (own.metric.higher_is_better, own.has_direction),
        None => (Metric::named(name).higher_is_better, true),
    };
    let remedy = if !is_shown && plan.higher_is_better.is_none() {
        "nothing says which way is better; for a rate or a score give --higher-is-better, or end its name in a unit such as _ms"
    } else if is_shown && by_itself != metric.higher_is_better {
        "higher-is-better overrides its name and unit; if that was meant for another metric, set it in that one's table"
    } else {
        return None;
    };
    Some(format!("a {way} in {name} counts as worse, as {remedy}"))
}
