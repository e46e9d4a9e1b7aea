//! Tries the user's `--wrap` on a command of our own. `sudo` drops variables, and `docker` starts its program elsewhere.

use anyhow::{Result, bail};

use super::cell::Cell;
use crate::record::quoted;
use crate::runner::Runner;
use crate::settings::UsageError;
use crate::system::process::{Job, is_variable_name};

/// The trial takes this much memory, which is more than a wrapper does.
const TRIAL_KB: u64 = 96 << 10;
const MARK: &str = "llamatrack-trial";

/// Learns what the cell's wrapper does to a run like `job`, and fails if the user's variables would not reach that.
pub fn try_once(runner: &dyn Runner, cell: &Cell, job: &Job) -> Result<()> {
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
