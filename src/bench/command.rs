//! The user's own command, run by `sh` in the commit's tree.

use anyhow::Result;

use super::{Measured, Request, Workload, execute, llama, patterns};
use crate::process::Job;

pub const MODEL_VARIABLE: &str = "LLAMATRACK_MODEL";

pub fn measure(workload: &Workload, command: &str, request: &Request<'_>) -> Result<Measured> {
    // Extra arguments go in as parameters, so the shell never reads them as code.
    let script = if workload.extra.is_empty() { command.to_owned() } else { format!("{} \"$@\"", command.trim_end()) };
    let mut job = Job::shell(&script, &request.program.build.root, workload.timeout);
    job.command.extend(workload.extra.iter().map(Into::into));
    if let Some(model) = request.model {
        job.set(MODEL_VARIABLE, model);
    }
    let written = workload.files_written(&job);
    let (finished, mut measured) = execute(workload, &job, request)?;
    if measured.sample.is_ok() {
        if workload.traffic.is_none() {
            llama::take_timings(&finished.text(), &mut measured);
        }
        patterns::apply(&workload.patterns, &written, &job.dir, &finished, &mut measured.sample);
    }
    Ok(measured)
}
