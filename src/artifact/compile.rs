//! One clean build in one folder.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use regex::{Regex, regex};

use super::built::{Artifact, BuildFailure, BuildOutcome};
use super::effort::Effort;
use super::kept_files::{digest_of_tree, keep_only_program};
use super::outside_files::OutsideFiles;
use super::request::{BuildRequest, Method};
use super::site::BuildSite;
use super::{installs, key, lost_cause, prebuilt, pristine, wrapper};
use crate::llama::Tool;
use crate::record::{digest, one_line, secrets};
use crate::system::files::require_room;
use crate::system::git::Listing;
use crate::system::process::{Cancel, Exit, Finished, Job, require_shell};

/// The exit code with which a command tells `git bisect run`, and us, to skip a commit.
const SKIP: Exit = Exit::Code(125);

impl BuildSite {
    /// Exports `listing` to `root` and builds it there.
    pub(super) fn compile(
        &self,
        request: &BuildRequest,
        listing: &Listing<'_>,
        key: &str,
        root: &Path,
        effort: &Effort,
    ) -> Result<BuildOutcome> {
        request.environment.ensure_same_tools()?;
        let cancel = effort.ahead.as_ref().unwrap_or(&self.supervisor.cancel);
        let attempt = |is_second_try: bool| {
            pristine::remove(root)?;
            if request.may_ask_git() {
                listing.export_git_dirs(root).with_context(|| format!("cannot make a .git in {}", root.display()))?;
            }
            let absent = listing.export(root).with_context(|| format!("cannot export a tree to {}", root.display()))?;
            let mut artifact = Artifact::new(root.to_owned(), key.to_owned());
            artifact.log = absent.iter().map(|line| format!("note: {line}\n")).collect();
            // A build that works only sometimes has most often run out of memory.
            let parallel = if is_second_try { effort.jobs.div_ceil(2) } else { effort.jobs };
            let mut jobs = self.jobs(request, root, parallel)?;
            // A compiler that fails may have been a build's own probe, so the second try lets all of them finish.
            if let (Method::Recipe(_), Some(compiling)) = (&request.method, jobs.last_mut())
                && !is_second_try
            {
                compiling.set(lost_cause::VARIABLE, lost_cause::mark_in(root));
            }
            self.run_jobs(jobs, artifact, request.program_names(), effort)
        };
        let build = || {
            let outcome = with_second_try(cancel, attempt)?;
            request.environment.ensure_same_tools().map(|()| outcome)
        };
        let mut outcome = match &request.method {
            Method::Command(command) => installs::refuse(command, request, self.cache.scratch(), build)?,
            _ => build()?,
        };
        let Ok(artifact) = &mut outcome.result else { return Ok(outcome) };
        if matches!(request.method, Method::ExportOnly) {
            artifact.outside_files = Some(OutsideFiles::default());
            return Ok(outcome);
        }
        artifact.outside_files = OutsideFiles::take(root, &request.environment.named_files);
        if let Some(binary) = artifact.binary.as_ref().filter(|_| request.keeps_only_program()) {
            artifact.digest = keep_only_program(root, binary)?;
        } else if self.reuse {
            artifact.digest = digest([key::without_commits(self, request, listing), digest_of_tree(root)]);
        }
        Ok(outcome)
    }

    /// For a folder that is in no repository. Nothing shows what it holds, so it is like no other build.
    pub fn build_in_place(&self, root: &Path, command: Option<&str>, tool: Option<Tool>) -> Result<BuildOutcome> {
        let mut outcome = with_second_try(&self.supervisor.cancel, |_| {
            let jobs = Vec::from_iter(command.map(|command| Job::shell(command, root, self.timeout)));
            let artifact = Artifact::new(root.to_owned(), digest([fastrand::u128(..).to_le_bytes()]));
            self.run_jobs(jobs, artifact, tool.map_or(&[], |tool| tool.binary_names), &Effort::new(1))
        })?;
        if command.is_none() {
            outcome.cpu = None;
        }
        Ok(outcome)
    }

    /// If there are `names`, the jobs must leave a program with one of them.
    fn run_jobs(
        &self,
        jobs: Vec<Job>,
        mut artifact: Artifact,
        names: &[&str],
        effort: &Effort,
    ) -> Result<BuildOutcome> {
        let mut cpu = Duration::ZERO;
        let outcome = |result, cpu| Ok(BuildOutcome { result, cpu: Some(cpu), warnings: Vec::new() });
        for mut job in jobs {
            job.pin(self.cores.as_ref());
            self.aim(&mut job);
            job.lines = effort.lines.clone();
            job.trust = effort.trust;
            let mut supervisor = self.supervisor.clone();
            if let Some(cancel) = &effort.ahead {
                supervisor.cancel = cancel.clone();
                job.use_idle_cores();
                // A build that is needed must never wait for this one.
                job.unset(wrapper::TURNS_VARIABLE);
            }
            let finished = job.run(&supervisor)?;
            cpu += finished.usage.cpu;
            // The log is kept in the cache, for commands that may not know this one's secrets.
            artifact.log += &secrets::hide(&finished.transcript(&job));
            artifact.flags.add_calls(finished.text().lines(), &artifact.root);
            if !finished.succeeded() {
                return outcome(Err(self.failure(&finished, artifact)?), cpu);
            }
        }
        artifact.cpu_s = cpu.as_secs_f64();
        artifact.flags.add_cmake_list(&artifact.root);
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
        // Compilers keep their own files in the system's temporary folder.
        for place in [artifact.root.clone(), std::env::temp_dir().join("any")] {
            require_room(&place, 0).context("a build failed on a disk that is all but full")?;
        }
        if finished.exit == SKIP {
            let reason = format!("the build command skipped this commit with {SKIP}");
            return Ok(BuildFailure { is_skip: true, ..BuildFailure::new(reason, artifact.log) });
        }
        let reason = first_error(&finished.text()).unwrap_or(finished.exit.to_string());
        Ok(BuildFailure::new(reason, artifact.log))
    }

    fn jobs(&self, request: &BuildRequest, root: &Path, parallel: usize) -> Result<Vec<Job>> {
        match &request.method {
            Method::ExportOnly => Ok(Vec::new()),
            Method::Command(command) => {
                require_shell("--build-cmd")?;
                Ok(vec![Job::shell(command, root, self.timeout)])
            }
            Method::Recipe(recipe) => self.recipe_jobs(request, recipe, root, parallel),
        }
    }
}

/// A compiler can be killed and a download can break off, so a failure is believed only if it comes twice,
/// or if a compiler has named the faulty line.
fn with_second_try(cancel: &Cancel, attempt: impl Fn(bool) -> Result<BuildOutcome>) -> Result<BuildOutcome> {
    let first = attempt(false)?;
    let first_log = match &first.result {
        Err(failure) if failure.limit.is_none() && !failure.is_skip && !has_faulty_source(failure) => &failure.log,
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

/// Whether a compiler has named a faulty line in a source, and make or Ninja has failed at what it makes of that.
/// A Makefile's own probe is no target, and a missing file or a full disk is a `fatal error`.
fn has_faulty_source(failure: &BuildFailure) -> bool {
    let failed_target = |source: &str| Regex::new(&format!(r"(?m)(\*\*\* \[\S+ |^FAILED: ).*\b{source}\b")).ok();
    let target =
        regex!(r"([\w-]+)\.\w+:\d+:\d+: error: ").captures(&failure.reason).and_then(|found| failed_target(&found[1]));
    target.is_some_and(|target| target.is_match(&failure.log))
}

fn first_error(output: &str) -> Option<String> {
    let markers = ["error:", "error ", "undefined reference", "No rule to make", "CMake Error", "not found"];
    let line = markers.iter().find_map(|marker| output.lines().find(|line| line.contains(marker)))?;
    Some(one_line(line).chars().take(200).collect())
}
