//! The two ways to start a run: one of llama.cpp's programs, or the user's own command.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::llama::Tool;
use crate::llama::era::Era;
use crate::llama::flags::{self, Help};
use crate::plan::CellPlan;
use crate::process::{Job, platform};
use crate::record::Container;
use crate::runner::Staged;

const MODEL_VARIABLE: &str = "LLAMATRACK_MODEL";
const HELP_TIMEOUT: Duration = Duration::from_secs(60);

/// What a run starts, before any revision's respelling.
pub struct CommandLine {
    start: Start,
    pub arguments: Vec<String>,
    timeout: Duration,
}

enum Start {
    /// `has_own_flags` is set if the user chose any of the arguments.
    Tool { tool: Tool, has_own_flags: bool },
    /// It is run by `sh`, in the revision's tree.
    Script(String),
}

impl CommandLine {
    /// `tool` with its `fixed` arguments, then those that the cell `implies`, then the user's. Later ones override.
    pub fn of_tool(tool: Tool, plan: &CellPlan, threads: usize, fixed: &[(&str, &str)], implied: &[String]) -> Self {
        let chosen = flags::overridden(implied, &plan.arguments);
        let has_own_flags = !plan.arguments.is_empty() || plan.build.backend.is_some();
        Self {
            start: Start::Tool { tool, has_own_flags },
            arguments: flags::arguments(fixed, threads, plan.build.backend, &chosen),
            timeout: plan.timeout,
        }
    }

    pub fn of_script(script: &str, plan: &CellPlan) -> Self {
        Self { start: Start::Script(script.to_owned()), arguments: plan.arguments.clone(), timeout: plan.timeout }
    }

    pub fn tool(&self) -> Option<Tool> {
        match self.start {
            Start::Tool { tool, .. } => Some(tool),
            Start::Script(_) => None,
        }
    }

    pub fn script(&self) -> Option<&str> {
        match &self.start {
            Start::Tool { .. } => None,
            Start::Script(script) => Some(script),
        }
    }

    pub fn needs_model(&self) -> bool {
        self.script().is_none_or(|script| script.contains(MODEL_VARIABLE))
    }

    /// The job that asks the program which flags it takes, if the arguments may need respelling.
    pub fn help_job(&self, staged: &Staged, era: &Era) -> Result<Option<Job>> {
        let Start::Tool { tool, has_own_flags } = self.start else { return Ok(None) };
        // Before GGUF the fixed arguments had one spelling, and a server's few have never changed.
        let fixed_ones_vary = era.container.is_some_and(Container::is_gguf) && tool != Tool::SERVER;
        let own_ones_may_vary = era.container.is_some() && has_own_flags;
        if !fixed_ones_vary && !own_ones_may_vary {
            return Ok(None);
        }
        let mut job = program_job(staged, self.timeout.min(HELP_TIMEOUT))?;
        job.command.push("--help".into());
        Ok(Some(job))
    }

    pub fn job(&self, staged: &Staged, era: &Era, help: Option<&Help>) -> Result<Job> {
        match &self.start {
            Start::Script(script) => Ok(self.script_job(script, staged)),
            Start::Tool { tool, .. } => self.tool_job(*tool, staged, era, help),
        }
    }

    fn script_job(&self, script: &str, staged: &Staged) -> Job {
        // The arguments go in as parameters, so the shell never reads them as code.
        let script =
            if self.arguments.is_empty() { script.to_owned() } else { format!("{} \"$@\"", script.trim_end()) };
        let mut job = Job::shell(&script, &staged.root, self.timeout);
        job.command.extend(self.arguments.iter().map(Into::into));
        if let Some(model) = &staged.model {
            job.set(MODEL_VARIABLE, model);
        }
        job
    }

    fn tool_job(&self, tool: Tool, staged: &Staged, era: &Era, help: Option<&Help>) -> Result<Job> {
        let mut job = program_job(staged, self.timeout)?;
        if let Some(model) = &staged.model {
            job.command.extend(["-m".into(), model.into()]);
            job.command.extend(era.arguments_for(model).iter().map(Into::into));
        }
        let arguments = match help {
            Some(help) => help.translate(tool, &self.arguments),
            None => self.arguments.clone(),
        };
        job.command.extend(arguments.iter().map(|word| from_callers_folder(word)));
        Ok(job)
    }

    /// The arguments as a run gets them, but for their spelling.
    pub fn arguments_as_passed(&self) -> Vec<String> {
        match self.start {
            Start::Tool { .. } => {
                self.arguments.iter().map(|word| from_callers_folder(word).to_string_lossy().into_owned()).collect()
            }
            Start::Script(_) => self.arguments.clone(),
        }
    }
}

/// A run has its own working folder, so a relative path such as `-f prompt.txt` must be made whole.
fn from_callers_folder(word: &str) -> OsString {
    let looks_like_path = word.contains(['.', '/']) && word.parse::<f64>().is_err();
    match std::path::absolute(word) {
        Ok(path) if looks_like_path && path.is_file() => path.into(),
        _ => word.into(),
    }
}

fn program_job(staged: &Staged, timeout: Duration) -> Result<Job> {
    let program = staged.program.as_ref().context("the build has no program")?;
    // Some builds write a log file where they run.
    let mut job = Job::new([program], &staged.scratch, timeout);
    job.set("LC_ALL", "C");
    for (name, _) in std::env::vars_os() {
        if flags::VARIABLE_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            job.unset(name);
        }
    }
    if !staged.library_dirs.is_empty() {
        job.prepend(platform::LIBRARY_PATH, &staged.library_dirs)?;
    }
    Ok(job)
}
