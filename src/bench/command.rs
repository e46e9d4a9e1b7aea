//! The user's own command, run by `sh` in the commit's tree.

use anyhow::Result;

use super::{Measured, Request, Workload, execute, llama, patterns};
use crate::process::Job;

pub const MODEL_VARIABLE: &str = "LLAMATRACK_MODEL";

pub fn measure(workload: &Workload, command: &str, request: &Request<'_>) -> Result<Measured> {
    // Extra arguments go in as parameters, so the shell never reads them as code.
    let script = if workload.extra.is_empty() { command.to_owned() } else { format!("{} \"$@\"", command.trim_end()) };
    let words = ["sh", "-c", &script, "sh"].into_iter().chain(workload.extra.iter().map(String::as_str));
    let mut job = Job::new(words, &request.program.build.root, workload.timeout);
    job.pin(workload.cores.as_ref());
    if let Some(model) = request.model {
        job.set(MODEL_VARIABLE, model);
    }
    let (finished, mut measured) = execute(&job, request.era)?;
    if measured.sample.is_ok() {
        let output = finished.text();
        llama::take_timings(&output, &mut measured);
        patterns::apply(&workload.patterns, &finished, &output, &mut measured.sample);
    }
    Ok(measured)
}
