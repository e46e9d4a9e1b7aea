//! Takes one job through its run on a target. Its output goes to files there, so the link cannot hold it up.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Far;
use super::placing::Placing;
use super::stopwatch::TimingTool;
use crate::llama::flags::stands_for_flag;
use crate::runner::vitals::LEAST_BUSY_SHARE;
use crate::system::process::{Capture, Cores, Exit, Finished, Job, Stopwatch, is_variable_name, platform};
use crate::system::target::{Lost, Parcel, quote};

const TICK: Duration = Duration::from_millis(50);
/// How often the target is asked how much a job has printed, which also shows it that we are still there.
const BEAT: Duration = Duration::from_secs(2);
/// A job that prints more is stopped before it fills the target's disk.
const MOST_OUTPUT_MIB: u64 = 256;
/// More of each end than `Capture` keeps.
const FETCHED_BYTES: u64 = 3 << 20;
/// Linux's unit of CPU time in `/proc`.
const CPU_TICK: Duration = Duration::from_millis(10);
/// A line of a job's script. Drivers read that folder too, so it stays where it holds nothing of llama.cpp's.
const HIDE_CONFIG: &str =
    r#"[ -f "${XDG_CONFIG_HOME:-$HOME/.config}/llama.cpp/config.ini" ] && export XDG_CONFIG_HOME="$PWD""#;

pub struct Execution<'a> {
    pub far: Far<'a>,
    pub placing: &'a Placing,
    pub stopwatch: &'a TimingTool,
    /// Those that are set there.
    pub variables: &'a BTreeMap<String, String>,
    pub job: &'a Job,
    pub pin: Option<&'a Cores>,
}

/// A job that has ended there.
pub struct Ended {
    pub finished: Finished,
    /// It was stopped with several processes, of which the stopwatch has counted only some.
    pub is_undercounted: bool,
}

/// Since when a job has printed nothing, and the CPU time that it had used halfway through its patience.
struct Silence {
    bytes: u64,
    since: Instant,
    cpu: Option<Duration>,
}

impl Execution<'_> {
    /// Runs `command` in place of the job's own, to its end or until `is_wanted` answers false.
    pub fn run(&self, command: &[OsString], is_wanted: &dyn Fn() -> bool) -> Result<Ended> {
        let Far { target, cancel, .. } = self.far;
        self.start(command)?;
        let mut watch = Stopwatch::start().context("cannot watch for signals")?;
        let mut silence = Silence { bytes: 0, since: Instant::now(), cpu: None };
        let (mut beat, mut why_stopped) = (Instant::now(), None);
        while why_stopped.is_none() && !target.await_ending(TICK, cancel)? {
            cancel.check()?;
            if !is_wanted() {
                why_stopped = Some(Exit::Stopped);
            } else if watch.tick() >= self.job.timeout {
                why_stopped = Some(Exit::TimedOut);
            } else if beat.elapsed() >= BEAT {
                why_stopped = self.trouble(&mut silence)?;
                beat = Instant::now();
            }
        }
        watch.tick();
        let mut is_undercounted = false;
        let mut had_ended = why_stopped.is_none();
        if why_stopped.is_some() {
            is_undercounted = !self.stopwatch.counts_orphans() && self.far.ask("processes")?.lines().count() > 1;
            had_ended = self.far.succeeds(r#"[ -e "$own/status" ] || { stop; false; }"#)?;
            while !target.await_ending(TICK, cancel)? {
                self.far.ask("stop")?;
            }
        }
        let mut report = Vec::new();
        target.fetch("finish", &mut report, cancel)?;
        let (exit, usage) = (self.stopwatch.read(&String::from_utf8_lossy(&report)))
            .ok_or(Lost("a run left no figures, as when the disk is full or its stopwatch is killed".into()))?;
        let exit = why_stopped.filter(|_| !had_ended).unwrap_or(exit);
        let (stdout, stderr) = (self.output("out")?, self.output("err")?);
        self.bring_files_home()?;
        Ok(Ended { finished: Finished { exit, usage, pause: watch.pause(), stdout, stderr }, is_undercounted })
    }

    /// The script goes over as a file, so that no variable's value stands in a command line.
    fn start(&self, command: &[OsString]) -> Result<()> {
        let script = self.script(command);
        let bytes = script.len() as u64;
        let pin = self.pin.map(|cores| format!("taskset {}", cores.mask())).unwrap_or_default();
        let stale = String::from_iter(self.results().map(|(_, place)| format!(" {place}")));
        let request = format!(
            r#"receive "$own/job" {bytes} && rm -f "$own/out"{stale} && stopwatch={} pin='{pin}' && start"#,
            quote(&self.stopwatch.name)
        );
        let parcel = Parcel { bytes, source: &mut script.as_bytes() };
        self.far.target.send(&request, Some(parcel), self.far.cancel).map(drop)
    }

    fn script(&self, command: &[OsString]) -> String {
        let mut lines = vec![
            "nl='\n'".to_owned(),
            r#"own=${0%/*}; echo $$ >"$own/pid"; exec >"$own/out" 2>"$own/err""#.to_owned(),
            r#"export LLAMATRACK_JOB="${own##*/}""#.to_owned(),
            format!("cd {} || exit", quote(self.placing.text(self.job.dir.as_os_str()))),
        ];
        // The workload hides only this machine's settings, and the target's would blame the first commit that reads them.
        if !self.placing.program_words(self.job).is_empty() {
            lines.push(HIDE_CONFIG.to_owned());
            let settings = self.variables.keys().filter(|name| stands_for_flag(name));
            lines.extend(settings.map(|name| format!("command unset {} 2>/dev/null", quote(name))));
        }
        for (name, value) in &self.job.env {
            let name = name.to_string_lossy();
            lines.push(match value {
                // This machine may have handed one down, which the workload then unsets.
                _ if !is_variable_name(&name) => continue,
                // It names a folder of this machine.
                Some(_) if name == "GIT_CEILING_DIRECTORIES" => continue,
                Some(value) if name == platform::LIBRARY_PATH => self.library_path(value),
                Some(value) => format!("export {}", quote(format!("{name}={}", self.placing.text(value)))),
                None => format!("unset {}", quote(name)),
            });
        }
        let words = command.iter().map(|word| quote(self.placing.text(word)));
        lines.push(format!("exec {}\n", Vec::from_iter(words).join(" ")));
        lines.join("\n")
    }

    /// The build's folders go in front of the target's own, where here they stand in front of this machine's.
    fn library_path(&self, value: &OsString) -> String {
        let ours =
            Vec::from_iter(std::env::split_paths(value).filter_map(|folder| self.placing.place(folder.as_os_str())));
        let name =
            if self.far.target.facts.platform.system == "macos" { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
        let folders = if ours.is_empty() { value.to_string_lossy().into_owned() } else { ours.join(":") };
        format!(r#"export {name}={}"${{{name}:+:${name}}}""#, quote(folders))
    }

    /// Why the job must be stopped before its time limit, if it must.
    fn trouble(&self, silence: &mut Silence) -> Result<Option<Exit>> {
        let sizes = self.far.ask(r#"ls -n "$own/out" "$own/err" || :"#)?;
        let bytes: u64 = sizes.lines().filter_map(|line| line.split_whitespace().nth(4)?.parse::<u64>().ok()).sum();
        if bytes > MOST_OUTPUT_MIB << 20 {
            (self.far.say)(&format!(
                "a run is stopped once it has printed {MOST_OUTPUT_MIB} MiB on {}",
                self.far.target
            ));
            return Ok(Some(platform::KILLED));
        }
        let Some(patience) = self.job.patience else { return Ok(None) };
        let quiet = silence.since.elapsed();
        let mut lives = bytes != silence.bytes;
        match silence.cpu {
            None if quiet >= patience / 2 => silence.cpu = Some(self.cpu_time()?.unwrap_or_default()),
            Some(before) if quiet >= patience && !lives => {
                lives =
                    self.cpu_time()?.is_none_or(|now| now.abs_diff(before) >= patience.mul_f64(LEAST_BUSY_SHARE / 2.0));
                if !lives {
                    return Ok(Some(Exit::TimedOut));
                }
            }
            _ => {}
        }
        if lives {
            *silence = Silence { bytes, since: Instant::now(), cpu: None };
        }
        Ok(None)
    }

    /// It is `None` where the target has no `/proc` to tell it.
    fn cpu_time(&self) -> Result<Option<Duration>> {
        let processes = self.far.ask("processes")?;
        let fields = processes
            .lines()
            .filter_map(|line| line.rsplit_once(") "))
            .flat_map(|(_, rest)| rest.split(' ').skip(11).take(4));
        Ok(fields.filter_map(|ticks| Some(CPU_TICK * ticks.parse::<u32>().ok()?)).reduce(Duration::saturating_add))
    }

    fn output(&self, name: &str) -> Result<Capture> {
        let file = format!(r#""$own/{name}""#);
        let request = format!(
            "if [ $(wc -c <{file}) -le {} ]; then cat {file}; \
             else head -c {FETCHED_BYTES} {file} && tail -c {FETCHED_BYTES} {file}; fi",
            2 * FETCHED_BYTES
        );
        let mut capture = Capture::default();
        let is_whole = self.far.target.fetch(&request, &mut capture, self.far.cancel)?;
        is_whole.then_some(capture).ok_or(Lost("a run's output has gone".into()).into())
    }

    /// The files that we read after the run, each with its place there as a word of a request.
    fn results(&self) -> impl Iterator<Item = (&Path, String)> {
        let files = self.job.results.iter().chain(&self.job.writable);
        files.filter_map(|file| Some((file.as_path(), quote(self.placing.place(file.as_os_str())?))))
    }

    fn bring_files_home(&self) -> Result<()> {
        for (file, place) in self.results() {
            if self.far.succeeds(&format!("[ -f {place} ]"))? {
                ensure!(
                    !self.job.results.iter().any(|result| result == file) || stays_within(file, &self.job.dir),
                    "with --on, a metric's file must lie in the run's own folder, and a link leads {} out of it\n\
                     hint: name a file that is behind no link",
                    file.display()
                );
                let cannot = || format!("cannot write {}", file.display());
                file.parent().map(std::fs::create_dir_all).transpose().with_context(cannot)?;
                self.far.target.fetch(
                    &format!("cat {place}"),
                    &mut File::create(file).with_context(cannot)?,
                    self.far.cancel,
                )?;
            }
        }
        Ok(())
    }
}

/// Whether writing `file` changes nothing outside `folder`. A tree's link could name any file of the user's.
fn stays_within(file: &Path, folder: &Path) -> bool {
    let existing = file.ancestors().find(|path| path.symlink_metadata().is_ok());
    let real = existing.and_then(|path| dunce::canonicalize(path).ok());
    real.zip(dunce::canonicalize(folder).ok()).is_some_and(|(real, folder)| real.starts_with(folder))
}
