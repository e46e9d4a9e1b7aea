//! One clean build in one folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::toolchain::Compiler;
use super::{Build, Builder, Failure, Method, Order, Outcome, cache, prebuilt, wrapper};
use crate::git::Repo;
use crate::llama::Tool;
use crate::llama::recipe::{BuildSystem, Recipe};
use crate::process::{Exit, Job, interrupt, platform};
use crate::record::{digest, one_line};

/// An exported tree has no history to put in its build info, and some commits do not
/// compile when git says so. The same answer for every commit also keeps equal code equal.
const GIT_STAND_IN: &str = r#"#!/bin/sh
case "$*" in
    "rev-list --count HEAD") echo 0 ;;
    "rev-parse --short HEAD") echo unknown ;;
    *) PATH=${PATH#*:} exec git "$@" ;;
esac
"#;

impl Builder {
    pub(super) fn compile(&self, repo: &Repo, order: &Order, key: &str, entry: &Path, jobs: usize) -> Result<Outcome> {
        let root = entry.join("tree");
        let absent = repo.export(&order.snapshot, &root, |path| order.reads(path));
        let absent = absent.with_context(|| format!("cannot export a tree to {}", root.display()))?;
        let log: String = absent.iter().map(|line| format!("note: {line}\n")).collect();
        let names = match &order.method {
            Method::Recipe(recipe) if order.tool.is_some() => &[recipe.target],
            _ => order.tool.map_or(&[][..], Tool::binary_names),
        };
        let jobs = self.jobs(order, key, &root, jobs)?;
        let mut outcome = self.run_jobs(
            jobs,
            Build { root, binary: None, code: key.to_owned(), log, library_dirs: Vec::new() },
            names,
        )?;
        if let (Ok(build), Method::Recipe(_), true) = (&mut outcome.result, &order.method, order.is_known)
            && let Some(binary) = &build.binary
        {
            build.code = keep_only_program(&build.root, binary)?;
        }
        Ok(outcome)
    }

    /// For a folder that is in no repository. Nothing shows what it holds, so it is like no other build.
    pub fn build_in_place(&self, root: &Path, command: Option<&str>, tool: Option<Tool>) -> Result<Outcome> {
        let jobs = Vec::from_iter(command.map(|command| Job::shell(command, root, self.timeout)));
        let code = digest([fastrand::u128(..).to_le_bytes()]);
        let build = Build { root: root.to_owned(), binary: None, code, log: String::new(), library_dirs: Vec::new() };
        let outcome = self.run_jobs(jobs, build, tool.map_or(&[], Tool::binary_names))?;
        Ok(Outcome { cpu: outcome.cpu.filter(|_| command.is_some()), ..outcome })
    }

    /// If there are `names`, the jobs must leave a program with one of them.
    fn run_jobs(&self, jobs: Vec<Job>, mut build: Build, names: &[&str]) -> Result<Outcome> {
        let mut cpu = Duration::ZERO;
        let failed = |reason: String, log: String, limit: Option<Duration>, cpu: Duration| {
            if limit.is_none() {
                interrupt::check_after_failure()?;
            }
            Ok(Outcome { result: Err(Failure { reason, log, limit }), cpu: Some(cpu) })
        };
        for mut job in jobs {
            job.pin(self.cores.as_ref());
            let finished = job.run()?;
            cpu += finished.usage.cpu;
            build.log += &finished.transcript(&job);
            if finished.exit == Exit::TimedOut {
                let reason =
                    format!("the build did not finish in {} s; raise --build-timeout", self.timeout.as_secs_f64());
                return failed(reason, build.log, Some(self.timeout), cpu);
            } else if !finished.succeeded() && build.log.contains("No space left on device") {
                bail!(
                    "the disk that holds {} is full\nhint: free some space, then run the same command again",
                    build.root.display()
                );
            } else if !finished.succeeded() {
                return failed(
                    first_error(&finished.text()).unwrap_or(finished.exit.to_string()),
                    build.log,
                    None,
                    cpu,
                );
            }
        }
        build.binary = prebuilt::find_program(&build.root, names);
        if build.binary.is_none() && !names.is_empty() {
            return failed(
                format!("the build left no program named {}; give --run-cmd", names.join(" or ")),
                build.log,
                None,
                cpu,
            );
        }
        Ok(Outcome { result: Ok(build), cpu: Some(cpu) })
    }

    fn jobs(&self, order: &Order, key: &str, root: &Path, jobs: usize) -> Result<Vec<Job>> {
        let recipe = match &order.method {
            Method::ExportOnly => return Ok(Vec::new()),
            Method::Command(command) => return Ok(vec![Job::shell(command, root, self.timeout)]),
            Method::Recipe(recipe) => recipe,
        };
        let mut template = Job::new(["make"], root, self.timeout);
        // An outer make's flags, such as -n or -i, are not meant for this one.
        ["MAKEFLAGS", "MFLAGS", "MAKELEVEL"].into_iter().for_each(|name| template.unset(name));
        template.set("LC_ALL", "C");
        template.prepend("PATH", &[self.tools_dir()?])?;
        template.set(wrapper::TREE_VARIABLE, root);
        self.configure_ccache(&mut template)?;
        if order.layout != 0 {
            template.set(wrapper::PADDING_VARIABLE, write_padding(root, key)?);
        }
        let mut recipe: Recipe = recipe.clone();
        match recipe.system {
            BuildSystem::Make => self.toolchain.compilers.iter().for_each(|compiler| {
                template.set(compiler.variable, script_name(compiler));
            }),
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
            platform::link_self(&dir.join(wrapper::NAME))?;
            platform::write_new(&dir.join("git"), GIT_STAND_IN.as_bytes(), true)?;
            for compiler in &self.toolchain.compilers {
                let script = format!("#!/bin/sh\nexec {} {} \"$@\"\n", wrapper::NAME, compiler.command);
                platform::write_new(&dir.join(script_name(compiler)), script.as_bytes(), true)?;
            }
        }
        Ok(dir)
    }

    fn configure_ccache(&self, job: &mut Job) -> Result<()> {
        let Some(ccache) = self.toolchain.ccache.as_ref().filter(|_| self.reuse) else {
            job.set("CCACHE_DISABLE", "1");
            return Ok(());
        };
        job.set(wrapper::CCACHE_VARIABLE, ccache);
        job.set(wrapper::TURNS_VARIABLE, self.cache.scratch());
        // ccache hashes `-march=native` as text, so each processor gets its own folder.
        job.set("CCACHE_DIR", self.cache.lease(cache::OBJECTS, &digest([&self.machine.processor_key]))?);
        job.set("CCACHE_MAXSIZE", format!("{}k", (self.cache.limit / 2000).max(1)));
        // ccache knows a compiler by its file, which may be a script that calls another.
        job.set("CCACHE_NAMESPACE", digest([self.toolchain.description()]));
        job.set("CCACHE_NOHASHDIR", "1");
        // Every exported file is new, and none changes during the build.
        job.set("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime");
        Ok(())
    }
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
