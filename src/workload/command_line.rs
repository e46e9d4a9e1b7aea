//! The two ways to start a run: one of llama.cpp's programs, or the user's own command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use regex::regex;

use super::namesake::ProgramOnPath;
use crate::llama::backend::Backend;
use crate::llama::era::Era;
use crate::llama::flags::{self, Help};
use crate::llama::model::ModelPath;
use crate::llama::{Tool, device, load_mode};
use crate::record::Container;
use crate::runner::Staged;
use crate::settings::{ArgumentPlace, CellPlan, DEFAULT_TIMEOUT, UsageError};
use crate::system::process::{Job, platform, require_shell};

pub const MODEL_VARIABLE: &str = "LLAMATRACK_MODEL";
const HELP_TIMEOUT: Duration = Duration::from_secs(60);
/// Names the folder in which today's programs look for `llama.cpp/config.ini`.
const CONFIG_VARIABLE: &str = if cfg!(windows) { "APPDATA" } else { "XDG_CONFIG_HOME" };

/// What a run starts, before any revision's respelling.
pub struct CommandLine {
    start: Start,
    pub arguments: Vec<String>,
    /// What the user should know of settings that do not reach the program.
    pub warnings: Vec<String>,
    takes_model: bool,
    program_on_path: Option<ProgramOnPath>,
    /// The arguments that the user chose.
    own_arguments: Vec<String>,
    variables: BTreeMap<String, String>,
    backend: Option<Backend>,
    timeout: Duration,
}

enum Start {
    Tool(Tool),
    /// It is run by `sh`, in the revision's tree or beside a prebuilt release's programs.
    Script(String),
}

impl CommandLine {
    /// `tool` with its `defaults`, then the arguments that the cell `needs`, then the user's. Later ones override.
    pub fn of_tool(tool: Tool, plan: &CellPlan, threads: usize, defaults: &[(&str, &str)], needs: &[&str]) -> Self {
        let threads = threads.to_string();
        let mut fixed = Vec::new();
        if plan.has_default_arguments || plan.threads.is_some() {
            fixed.push(("-t", threads.as_str()));
        }
        if plan.has_default_arguments {
            fixed.extend(defaults);
        }
        if let Some(backend) = plan.build.backend
            && (plan.has_default_arguments || !backend.is_device())
        {
            fixed.push(("-ngl", backend.layers()));
        }

        let mut arguments = Vec::new();
        for (flag, value) in fixed {
            let is_chosen = flag == "-t" && plan.threads.is_some();
            let value = match flags::value_among(&plan.variables, flag) {
                Some(users) if !is_chosen => users,
                _ => value,
            };
            arguments.extend([flag.to_owned(), value.to_owned()]);
        }
        let needs: Vec<String> = needs.iter().map(ToString::to_string).collect();
        let arguments = flags::overridden(&flags::overridden(&arguments, &needs), &plan.arguments);
        Self::new(Start::Tool(tool), arguments, plan)
    }

    /// `tool` with exactly these arguments, for a program that takes none of the usual ones.
    pub fn without_model(tool: Tool, plan: &CellPlan, arguments: Vec<String>) -> Self {
        Self { takes_model: false, ..Self::new(Start::Tool(tool), arguments, plan) }
    }

    pub fn of_script(script: &str, plan: &CellPlan) -> Self {
        let mut line = Self::new(Start::Script(script.to_owned()), plan.arguments.clone(), plan);
        line.program_on_path = ProgramOnPath::of(script, plan);
        if let Some(program) = line.argument_place().and_then(|place| place.guessed_program) {
            let warning = format!(r#"the arguments go to {program} in --run-cmd; "$@" in it sets their place"#);
            line.warnings.push(warning);
        }
        line
    }

    fn new(start: Start, arguments: Vec<String>, plan: &CellPlan) -> Self {
        let mut warnings = plan.warnings.clone();
        if matches!(start, Start::Tool(_)) {
            warnings.extend(lost_settings(plan, &arguments));
        }
        Self {
            start,
            arguments,
            warnings,
            takes_model: true,
            program_on_path: None,
            own_arguments: plan.arguments.clone(),
            variables: plan.variables.clone(),
            backend: plan.build.backend,
            timeout: plan.timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }

    pub fn tool(&self) -> Option<Tool> {
        match self.start {
            Start::Tool(tool) => Some(tool),
            Start::Script(_) => None,
        }
    }

    pub fn script(&self) -> Option<&str> {
        match &self.start {
            Start::Tool(_) => None,
            Start::Script(script) => Some(script),
        }
    }

    /// Where a script takes the arguments, if there are any and it does not place them itself.
    pub(super) fn argument_place(&self) -> Option<ArgumentPlace<'_>> {
        self.script().filter(|_| !self.arguments.is_empty()).and_then(ArgumentPlace::of)
    }

    pub fn needs_model(&self) -> bool {
        match self.script() {
            Some(script) => script.contains(MODEL_VARIABLE),
            // Only a dry run leaves `-hf` in place of a file.
            None => self.takes_model && !flags::is_given(&self.arguments, "-hf"),
        }
    }

    /// The job that asks the program which flags it takes, if the arguments may need respelling.
    pub fn help_job(&self, staged: &Staged, era: &Era) -> Result<Option<Job>> {
        let has_own_flags = !self.own_arguments.is_empty() || self.backend.is_some();
        // Before GGUF the fixed arguments had one spelling.
        let may_vary = era.container.is_some_and(|container| container.is_gguf() || has_own_flags);
        if self.tool().is_none() || !self.takes_model || !may_vary {
            return Ok(None);
        }
        let mut job = program_job(staged, self.timeout.min(HELP_TIMEOUT))?;
        self.add_libraries(&mut job, staged)?;
        job.command.push("--help".into());
        Ok(Some(job))
    }

    pub fn job(&self, staged: &Staged, era: &Era, help: Option<&Help>) -> Result<Job> {
        match &self.start {
            Start::Script(script) => self.script_job(script, staged),
            Start::Tool(tool) => self.tool_job(*tool, staged, era, help),
        }
    }

    fn script_job(&self, script: &str, staged: &Staged) -> Result<Job> {
        require_shell("--run-cmd")?;
        // The arguments go in as parameters, so the shell never reads them as code.
        let script = match self.argument_place() {
            Some(ArgumentPlace { dead_end: Some(name), .. }) => bail!(UsageError(format!(
                "the arguments would go to `{name}` in --run-cmd, whose code never reads them\n\
                 hint: write them into that code, or hand them on to its program with \"$@\""
            ))),
            Some(ArgumentPlace { before, after, .. }) => format!("{before} \"$@\"{after}"),
            None => script.to_owned(),
        };
        // Only a prebuilt release has a program of its own here. Its folder is the one place that every era has.
        let folder = staged.program.as_deref().and_then(Path::parent).unwrap_or(&staged.root);
        if let Some(program) = &self.program_on_path {
            program.refuse_if_in(folder)?;
        }
        let mut job = Job::strict_shell(&script, folder, self.timeout);
        self.add_libraries(&mut job, staged)?;
        job.command.extend(self.arguments.iter().map(Into::into));
        if let Some(model) = &staged.model {
            job.set(MODEL_VARIABLE, model);
        }
        Ok(job)
    }

    fn tool_job(&self, tool: Tool, staged: &Staged, era: &Era, help: Option<&Help>) -> Result<Job> {
        let mut job = program_job(staged, self.timeout)?;
        self.add_libraries(&mut job, staged)?;
        if let Some(model) = &staged.model
            && self.takes_model
        {
            let ModelPath { path, folder } = ModelPath::new(model, &job.dir);
            job.dir = folder;
            job.command.extend(["-m".into(), path.into()]);
            job.command.extend(era.arguments_for(model).iter().map(Into::into));
        }
        let arguments = match help {
            Some(help) => self.respelled(tool, era, help),
            None => self.arguments.clone(),
        };
        let flags = std::iter::once("").chain(arguments.iter().map(String::as_str));
        job.command.extend(flags.zip(&arguments).map(|(flag, word)| from_callers_folder(flag, word)));
        if self.is_for_the_cpu() && !help.is_some_and(|help| help.has("-dev")) {
            for (name, value) in device::HIDING_VARIABLES {
                job.set(name, value);
            }
        }
        Ok(job)
    }

    /// A release's folders go before the user's, which may hold the libraries of another llama.cpp.
    fn add_libraries(&self, job: &mut Job, staged: &Staged) -> Result<()> {
        if let Some(folders) = self.variables.get(platform::LIBRARY_PATH) {
            job.set(platform::LIBRARY_PATH, folders);
        }
        if staged.library_dirs.is_empty() {
            return Ok(());
        }
        job.prepend(platform::LIBRARY_PATH, &staged.library_dirs)
    }

    fn is_for_the_cpu(&self) -> bool {
        self.backend.is_some_and(|backend| !backend.is_device())
    }

    /// The arguments as one program takes them, with those that choose its device and make it show that.
    fn respelled(&self, tool: Tool, era: &Era, help: &Help) -> Vec<String> {
        let mut arguments = self.arguments.clone();
        let mut chosen = self.arguments.clone();
        for (flag, variable) in flags::VARIABLES {
            let Some(value) = self.variables.get(*variable) else { continue };
            if !help.reads(variable) {
                continue;
            }
            chosen.push((*flag).to_owned());
            // The program would say that the flag overrides the variable.
            if flags::value_of(&arguments, flag) == Some(value) {
                arguments = flags::without(&arguments, flag);
            }
        }
        // The first cuBLAS builds take no layers, and use the card unasked.
        let is_before_layers = !help.has("-ngl") && !era.container.is_some_and(Container::is_gguf);
        if is_before_layers && self.backend == Some(Backend::Cuda) && !flags::is_given(&self.own_arguments, "-ngl") {
            arguments = flags::without(&arguments, "-ngl");
        }
        let mut arguments = help.translate(tool, &load_mode::respell(help, tool == Tool::BENCH, &arguments));
        // With `-ngl 0` alone, a GPU still gets the prompt.
        if self.is_for_the_cpu() && help.has("-dev") && !flags::is_given(&chosen, "-dev") {
            arguments.extend(["-dev".into(), "none".into()]);
        }
        arguments.extend(help.arguments_for_device_log(tool, &chosen).iter().map(ToString::to_string));
        arguments
    }
}

/// A run has its own working folder, so a relative path such as `-f prompt.txt` must be made whole.
fn from_callers_folder(flag: &str, word: &str) -> OsString {
    let takes_file = regex!(r"^-(?:f|bf|md|mm|-.*file|-lora.*|-mmproj|-model.*|-image|-audio|-control-vector.*)$");
    let looks_like_path = word.contains(['.', '/', std::path::MAIN_SEPARATOR]) && word.parse::<f64>().is_err();
    match std::path::absolute(word) {
        Ok(path) if (looks_like_path || takes_file.is_match(flag)) && path.is_file() => path.into(),
        _ => word.into(),
    }
}

/// The variables of this process that would change a run.
fn inherited_settings() -> Vec<String> {
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    names.filter(|name| flags::stands_for_flag(name)).collect()
}

/// The user's `config.ini`. Only newer commits read it, so the first of them would be blamed for its effect.
fn config_file() -> Option<PathBuf> {
    let named = std::env::var_os(CONFIG_VARIABLE).map(PathBuf::from);
    let file = named.or_else(|| Some(dirs::home_dir()?.join(".config")))?.join("llama.cpp/config.ini");
    file.is_file().then_some(file)
}

/// A sentence for each setting of the user's that a run with `arguments` will not obey.
fn lost_settings(plan: &CellPlan, arguments: &[String]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (flag, variable) in flags::VARIABLES {
        if let (Some(passed), Some(value)) = (flags::value_of(arguments, flag), plan.variables.get(*variable))
            && passed != value
        {
            warnings.push(format!("{flag} {passed} overrides {variable}={value}"));
        }
    }
    for name in inherited_settings() {
        if !plan.variables.contains_key(&name) {
            warnings.push(format!("{name} is set here, but runs do not inherit it; pass it with --env"));
        }
    }
    if let Some(file) = config_file() {
        warnings.push(format!(
            "{} is hidden from the runs, as only newer commits read it; give its settings after `--`",
            file.display()
        ));
    }
    warnings
}

fn program_job(staged: &Staged, timeout: Duration) -> Result<Job> {
    let program = staged.program.as_ref().context("the build has no program")?;
    // Some builds write a log file where they run.
    let mut job = Job::new([program], &staged.scratch, timeout);
    job.set("LC_ALL", "C");
    for name in inherited_settings() {
        job.unset(name);
    }
    // Drivers read that folder too, so it stays where it holds nothing of llama.cpp's.
    if config_file().is_some() {
        job.set(CONFIG_VARIABLE, &staged.scratch);
    }
    Ok(job)
}
