//! Puts a job behind the user's `--wrap`, which is first tried on a command of our own.
//! `sudo` drops variables, and `docker` starts its program elsewhere.

use anyhow::{Result, bail};

use super::cell::Cell;
use crate::record::quoted;
use crate::runner::Runner;
use crate::settings::UsageError;
use crate::system::process::{Job, is_variable_name, platform};

/// The trial takes this much memory, which is more than a wrapper does.
const TRIAL_KB: u64 = 96 << 10;
const MARK: &str = "llamatrack-trial";

/// Gives `job` the cell's variables and its wrapper.
pub fn surround(runner: &dyn Runner, cell: &Cell, job: &mut Job) -> Result<()> {
    // The workload has joined that one with the build's own folders.
    for (name, value) in cell.plan.variables.iter().filter(|(name, _)| *name != platform::LIBRARY_PATH) {
        job.set(name, value);
    }
    try_once(runner, cell, job)?;
    job.command.splice(..0, cell.plan.wrap.iter().map(Into::into));
    Ok(())
}

/// Learns what the cell's wrapper does to a run like `job`, and fails if the user's variables would not reach that.
fn try_once(runner: &dyn Runner, cell: &Cell, job: &Job) -> Result<()> {
    let plan = &cell.plan;
    let is_in_doubt = !plan.wrap.is_empty() && (plan.is_elsewhere || !plan.variables.is_empty());
    if !is_in_doubt || cell.is_hidden_by_wrap.get().is_some() {
        return Ok(());
    }
    let script = format!("dd if=/dev/zero of=/dev/null bs={} count=1 && echo {MARK} && env", TRIAL_KB << 10);
    let words = plan.wrap.iter().map(String::as_str).chain(["sh", "-c", &script]);
    let finished = runner.query(&Job { command: words.map(Into::into).collect(), ..job.clone() })?;
    let printed = finished.stdout.text();
    // An emulator, for one, starts no shell of this machine, and then nothing is learnt.
    let has_run = finished.succeeded() && printed.lines().any(|line| line == MARK);
    let is_lost = |name: &&String| is_variable_name(name) && !printed.contains(&format!("\n{name}="));
    if let Some(name) = plan.variables.keys().find(is_lost).filter(|_| has_run) {
        bail!(UsageError(format!(
            "`{}` does not pass {name} on to the program\n\
             hint: have it keep the variable, as with `sudo --preserve-env={name}` or `docker run -e {name}`",
            quoted(&plan.wrap)
        )));
    }
    // Here the runner looks for the program among the processes.
    cell.is_hidden_by_wrap.get_or_init(|| plan.is_elsewhere && has_run && finished.usage.peak_rss_kb < TRIAL_KB);
    Ok(())
}
