//! One clean build in one folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::built::{Artifact, BuildFailure, BuildOutcome};
use super::request::{BuildRequest, Method};
use super::site::BuildSite;
use super::toolchain::Compiler;
use super::{cache, prebuilt, pristine, wrapper};
use crate::git::Listing;
use crate::llama::BuildSystem;
use crate::llama::Tool;
use crate::llama::recipe::Recipe;
use crate::process::{Cancel, Exit, Finished, Job, platform};
use crate::record::{digest, one_line};

/// The exit code with which a command tells `git bisect run`, and us, to skip a commit.
const SKIP: Exit = Exit::Code(125);

/// An exported tree has no history to put in its build info, and some commits do not
/// compile when git says so. The same answer for every commit also keeps equal code equal.
const GIT_STAND_IN: &str = r#"#!/bin/sh
case "$*" in
    "rev-list --count HEAD") echo 0 ;;
    "rev-parse --short HEAD") echo unknown ;;
    *) PATH=${PATH#*:} exec git "$@" ;;
esac
"#;

impl BuildSite {
    /// Exports `listing` to `root` and builds it there.
    pub(super) fn compile(
        &self,
        request: &BuildRequest,
        listing: &Listing<'_>,
        key: &str,
        root: &Path,
        jobs: usize,
    ) -> Result<BuildOutcome> {
        request.environment.ensure_same_tools()?;
        let mut outcome = with_second_try(&self.supervisor.cancel, |is_second_try| {
            pristine::remove(root)?;
            let absent = listing.export(root).with_context(|| format!("cannot export a tree to {}", root.display()))?;
            let mut artifact = Artifact::new(root.to_owned(), key.to_owned());
            artifact.log = absent.iter().map(|line| format!("note: {line}\n")).collect();
            // A build that works only sometimes has most often run out of memory.
            let jobs = self.jobs(request, key, root, if is_second_try { jobs.div_ceil(2) } else { jobs })?;
            let run = || self.run_jobs(jobs, artifact, request.program_names());
            request.environment.noting_outputs(self.cache.root(), run)
        })?;
        request.environment.ensure_same_tools()?;
        if request.keeps_only_program()
            && let Ok(artifact) = &mut outcome.result
            && let Some(binary) = &artifact.binary
        {
            artifact.digest = keep_only_program(&artifact.root, binary)?;
        }
        Ok(outcome)
    }

    /// For a folder that is in no repository. Nothing shows what it holds, so it is like no other build.
    pub fn build_in_place(&self, root: &Path, command: Option<&str>, tool: Option<Tool>) -> Result<BuildOutcome> {
        let mut outcome = with_second_try(&self.supervisor.cancel, |_| {
            let jobs = Vec::from_iter(command.map(|command| Job::shell(command, root, self.timeout)));
            let artifact = Artifact::new(root.to_owned(), digest([fastrand::u128(..).to_le_bytes()]));
            self.run_jobs(jobs, artifact, tool.map_or(&[], |tool| tool.binary_names))
        })?;
        if command.is_none() {
            outcome.cpu = None;
        }
        Ok(outcome)
    }

    /// If there are `names`, the jobs must leave a program with one of them.
    fn run_jobs(&self, jobs: Vec<Job>, mut artifact: Artifact, names: &[&str]) -> Result<BuildOutcome> {
        let mut cpu = Duration::ZERO;
        let outcome = |result, cpu| Ok(BuildOutcome { result, cpu: Some(cpu), warnings: Vec::new() });
        for mut job in jobs {
            job.pin(self.cores.as_ref());
            let finished = job.run(&self.supervisor)?;
            cpu += finished.usage.cpu;
            artifact.log += &finished.transcript(&job);
            if !finished.succeeded() {
                return outcome(Err(self.failure(&finished, artifact)?), cpu);
            }
        }
        artifact.binary = prebuilt::find_program(&artifact.root, names);
        if artifact.binary.is_none() && !names.is_empty() {
            let reason = format!("the build left no program named {}; give --run-cmd", names.join(" or "));
            return outcome(Err(BuildFailure::new(reason, artifact.log)), cpu);
        }
        outcome(Ok(artifact), cpu)
    }

    /// Says why a job failed. A full disk is an error, because it says nothing about the commit.
    fn failure(&self, finished: &Finished, artifact: Artifact) -> Result<BuildFailure> {
        if finished.exit == Exit::TimedOut {
            let reason = format!("the build did not finish in {} s; raise --build-timeout", self.timeout.as_secs_f64());
            return Ok(BuildFailure { limit: Some(self.timeout), ..BuildFailure::new(reason, artifact.log) });
        }
        if artifact.log.contains("No space left on device") {
            bail!(
                "the disk that holds {} is full\nhint: free some space, then run the same command again",
                artifact.root.display()
            );
        }
        if finished.exit == SKIP {
            let reason = format!("the build command skipped this commit with {SKIP}");
            return Ok(BuildFailure { is_skip: true, ..BuildFailure::new(reason, artifact.log) });
        }
        let reason = first_error(&finished.text()).unwrap_or(finished.exit.to_string());
        Ok(BuildFailure::new(reason, artifact.log))
    }

    fn jobs(&self, request: &BuildRequest, key: &str, root: &Path, jobs: usize) -> Result<Vec<Job>> {
        let recipe = match &request.method {
            Method::ExportOnly => return Ok(Vec::new()),
            Method::Command(command) => return Ok(vec![Job::shell(command, root, self.timeout)]),
            Method::Recipe(recipe) => recipe,
        };
        let mut template = Job::new(["make"], root, self.timeout);
        // An outer make's flags, such as -n or -i, are not meant for this one.
        for name in ["MAKEFLAGS", "MFLAGS", "MAKELEVEL"] {
            template.unset(name);
        }
        template.set("LC_ALL", "C");
        template.prepend("PATH", &[self.tools_dir()?])?;
        template.set(wrapper::TREE_VARIABLE, root);
        if self.reuse {
            self.configure_ccache(&mut template, request)?;
        } else {
            template.set("CCACHE_DISABLE", "1");
        }
        if request.layout != 0 {
            template.set(wrapper::PADDING_VARIABLE, write_padding(root, key)?);
        }
        let mut recipe: Recipe = recipe.clone();
        match recipe.system {
            BuildSystem::Make => {
                for compiler in &self.toolchain.compilers {
                    template.set(compiler.variable, script_name(compiler));
                }
            }
            BuildSystem::Cmake => {
                let launchers =
                    ["C_COMPILER", "CXX_COMPILER", "CUDA_COMPILER", "HIP_COMPILER", "C_LINKER", "CXX_LINKER"];
                recipe.options.extend(launchers.map(|stage| format!("-DCMAKE_{stage}_LAUNCHER={}", wrapper::NAME)));
            }
        }
        let job =
            |command: Vec<String>| Job { command: command.into_iter().map(Into::into).collect(), ..template.clone() };
        Ok(recipe.commands(jobs).into_iter().map(job).collect())
    }

    /// Goes first on the PATH. The wrapper is found there because make cannot cope with a space in `CC`.
    fn tools_dir(&self) -> Result<PathBuf> {
        let dir = self.cache.scratch().join("bin");
        let _sole_maker = self.cache.lock("tools", true)?;
        if !dir.exists() {
            fs::create_dir(&dir)?;
            platform::link_program(&self.supervisor.program, &dir.join(wrapper::NAME))?;
            platform::write_new(&dir.join("git"), GIT_STAND_IN.as_bytes(), true)?;
            for compiler in &self.toolchain.compilers {
                let script = format!("#!/bin/sh\nexec {} {} \"$@\"\n", wrapper::NAME, compiler.command);
                platform::write_new(&dir.join(script_name(compiler)), script.as_bytes(), true)?;
            }
        }
        Ok(dir)
    }

    fn configure_ccache(&self, job: &mut Job, request: &BuildRequest) -> Result<()> {
        let Some(ccache) = &self.toolchain.ccache else { return Ok(()) };
        job.set(wrapper::CCACHE_VARIABLE, ccache);
        job.set(wrapper::TURNS_VARIABLE, self.cache.scratch());
        // ccache hashes `-march=native` as text, so each processor gets its own folder.
        job.set("CCACHE_DIR", self.cache.lease(cache::OBJECTS, &digest([&self.machine.processor_key]))?);
        job.set("CCACHE_MAXSIZE", format!("{}k", (self.cache.limit / 2000).max(1)));
        // ccache knows a compiler by its file, which may be a script that calls another.
        job.set("CCACHE_NAMESPACE", digest([self.toolchain.description(), request.environment.ccache_namespace()]));
        job.set("CCACHE_NOHASHDIR", "1");
        // Every exported file is new, and none changes during the build.
        job.set("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime");
        Ok(())
    }
}

/// A compiler can be killed and a download can break off, so a failure is believed only if it comes twice.
fn with_second_try(cancel: &Cancel, attempt: impl Fn(bool) -> Result<BuildOutcome>) -> Result<BuildOutcome> {
    let first = attempt(false)?;
    let first_log = match &first.result {
        Err(failure) if failure.limit.is_none() && !failure.is_skip => &failure.log,
        _ => return Ok(first),
    };
    let mut second = attempt(true)?;
    second.cpu = Some(first.cpu.unwrap_or_default() + second.cpu.unwrap_or_default());
    let log = match &mut second.result {
        Ok(artifact) => &mut artifact.log,
        Err(failure) => {
            cancel.check_after_failure()?;
            &mut failure.log
        }
    };
    log.insert_str(0, &format!("{first_log}note: the build failed, so it was tried once more\n"));
    Ok(second)
}

/// The wrapper and its compiler as one word: autumn 2023's Makefile hands `$(CC)` to a script without quotes.
fn script_name(compiler: &Compiler) -> String {
    format!("llamatrack-as-{}", compiler.variable)
}

/// A source file that holds a few kilobytes of code that never runs.
fn write_padding(root: &Path, key: &str) -> Result<PathBuf> {
    let bytes = 64 * (1 + usize::from_str_radix(&key[..2], 16)?);
    let path = root.join("llamatrack-padding.c");
    fs::write(&path, format!("__asm__(\".text\\n.space {bytes}\\n\");\n"))?;
    Ok(path)
}

fn first_error(output: &str) -> Option<String> {
    let markers = ["error:", "error ", "undefined reference", "No rule to make", "CMake Error", "not found"];
    let line = markers.iter().find_map(|marker| output.lines().find(|line| line.contains(marker)))?;
    Some(one_line(line).chars().take(200).collect())
}

/// Deletes all but the program and what it loads, and returns a digest of what stays.
fn keep_only_program(root: &Path, binary: &Path) -> Result<String> {
    let mut kept = Vec::new();
    for file in WalkDir::new(root).min_depth(1).contents_first(true).sort_by_file_name() {
        let file = file?;
        let name = file.file_name().to_string_lossy();
        // Early Metal builds compile their shaders when they start.
        let is_shader = !platform::IS_LINUX && (name.contains(".metal") || name == "ggml-common.h");
        if file.file_type().is_dir() {
            // Fails, as it should, where something stays.
            let _ = fs::remove_dir(file.path());
        } else if file.path() == binary || prebuilt::is_library(&name) || is_shader {
            kept.push(digest([fs::read(file.path())?]));
        } else {
            fs::remove_file(file.path())?;
        }
    }
    Ok(digest(kept))
}
