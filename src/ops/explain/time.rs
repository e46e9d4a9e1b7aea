//! Profiles both sides in alternation, until it is clear where the time went.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};

use super::case::{Case, order};
use crate::engine::Engine;
use crate::llama::log::{self, VULKAN_TIMINGS_VARIABLE};
use crate::llama::{Tool, bench_output, flags};
use crate::record::explanation::Ranking;
use crate::record::metric::{self, PROMPT_MS, PROMPT_TOKEN_MS, TOKENS};
use crate::record::{Pair, Side};
use crate::runner::profile::{Profile, Sampler, Symbols, rank};
use crate::workload::{Measured, shorter};

/// The numbers of rounds after which the profiles are compared.
const LOOKS: [usize; 3] = [8, 16, 32];
/// Fewer rounds can show next to nothing.
const FEWEST_ROUNDS: usize = 4;
/// Profiling ends once the whole change is known within this part of itself.
const WANTED_PRECISION: f64 = 1.0 / 3.0;
/// Runs its arguments, and copies their errors to the file `$0`. A captured output would lose its middle.
const COPY_ERRORS: &str = r#"{ "$@" 2>&1 >&3 | tee "$0" >&2; } 3>&1"#;

/// One way to learn what a run spends its time on.
trait Instrument {
    /// The words that go in front of the program.
    fn words(&self) -> Vec<OsString>;

    /// The profile of the run that has just ended.
    fn read(&self, engine: &Engine<'_>) -> Result<Profile>;

    fn symbols(&self, _engine: &Engine<'_>, _files: BTreeSet<&str>) -> Result<Symbols> {
        Ok(Symbols::default())
    }
}

impl Instrument for Sampler {
    fn words(&self) -> Vec<OsString> {
        Sampler::words(self)
    }

    fn read(&self, engine: &Engine<'_>) -> Result<Profile> {
        Sampler::read(self, &|job| engine.query(job))
    }

    fn symbols(&self, engine: &Engine<'_>, files: BTreeSet<&str>) -> Result<Symbols> {
        Sampler::symbols(self, files, &|job| engine.query(job))
    }
}

/// The timings that the Vulkan back end prints, in the file that they are copied to.
struct VulkanTimings(tempfile::TempPath);

impl Instrument for VulkanTimings {
    fn words(&self) -> Vec<OsString> {
        let setting = format!("{VULKAN_TIMINGS_VARIABLE}=1");
        let mut words = ["env", &setting, "sh", "-c", COPY_ERRORS].map(OsString::from).to_vec();
        words.push(self.0.as_os_str().to_owned());
        words
    }

    fn read(&self, _engine: &Engine<'_>) -> Result<Profile> {
        let lines = BufReader::new(File::open(&self.0)?).split(b'\n').map_while(Result::ok);
        let profile = Profile::of_times(lines.filter_map(|line| log::vulkan_timing(&String::from_utf8_lossy(&line))));
        ensure!(!profile.is_empty(), "a side printed none; older builds ignore {VULKAN_TIMINGS_VARIABLE}");
        Ok(profile)
    }
}

/// Where the CPU time went, in runs that take about `cpu_s` of it.
pub fn of_functions(engine: &mut Engine<'_>, case: &Case, cpu_s: f64) -> Result<Ranking> {
    let sampler = engine.sampler(case.cell(), cpu_s)?;
    if sampler.leaves_out_kernel {
        engine.events().note("this user may not profile the kernel, so the time spent there is left out");
    }
    profile(engine, case, &sampler)
}

/// Where a Vulkan device's time went. Timing slows it, so these runs are apart from the sampled ones.
pub fn of_operations(engine: &mut Engine<'_>, case: &Case) -> Result<Ranking> {
    profile(engine, case, &VulkanTimings(tempfile::NamedTempFile::new()?.into_temp_path()))
}

fn profile(engine: &mut Engine<'_>, case: &Case, instrument: &dyn Instrument) -> Result<Ranking> {
    let mut rounds: Vec<Pair<Profile>> = Vec::new();
    let mut tokens: Vec<Pair<Option<f64>>> = Vec::new();
    let mut ranking = None;
    for look in LOOKS {
        while rounds.len() < look && engine.may_run() {
            let (mut profiles, mut counts) = (Pair::default(), Pair::default());
            for side in order(rounds.len()) {
                counts[side] = tokens_of(case, side, &case.watch(engine, side, instrument.words())?);
                profiles[side] = instrument.read(engine)?;
            }
            rounds.push(profiles);
            tokens.push(counts);
        }
        if rounds.len() < FEWEST_ROUNDS {
            break;
        }
        let symbols_of =
            |side: Side| instrument.symbols(engine, rounds.iter().flat_map(|round| round[side].files()).collect());
        let symbols = Pair { older: symbols_of(Side::Older)?, newer: symbols_of(Side::Newer)? };
        let scaled = per_token(&rounds, &tokens);
        let ranked = ranking.insert(rank(scaled.as_deref().unwrap_or(&rounds), &symbols, scaled.is_some()));
        ranked.is_of_the_prompt = case.is_of_the_prompt();
        let is_clear = !ranked.entries.is_empty() && ranked.total.is_known_within(WANTED_PRECISION);
        if is_clear || rounds.len() < look || !case.has_changed || !case.metric.may_be_time() {
            break;
        }
    }
    ranking.context("the budget ran out; give a larger --budget")
}

/// How many tokens a run has worked on in the test that moved, if it says.
fn tokens_of(case: &Case, side: Side, run: &Measured) -> Option<f64> {
    let (workload, metrics) = (&case.cell().workload, &run.sample.metrics);
    let command_line = workload.command_line();
    let tokens = if metric::cost(&case.metric.name).is_some() {
        None
    } else if command_line.tool() == Some(Tool::BENCH) {
        // A time of one row is no time for the tokens of several.
        let [test] = &bench_output::parse(&run.printed)[..] else { return None };
        let repeats = flags::largest_count(&command_line.arguments, "-r").unwrap_or(shorter::USUAL_REPEATS);
        let is_of_one_kind = test.prompt == 0 || test.generated == 0;
        is_of_one_kind.then(|| repeats as f64 * test.prompt.max(test.generated) as f64)
    } else if workload.is_server() {
        None
    } else if case.is_of_the_prompt() {
        metrics.get(PROMPT_MS).zip(metrics.get(PROMPT_TOKEN_MS)).map(|(all, each)| (all / each).round())
    } else {
        metrics.get(TOKENS).copied().or_else(|| workload.read(&case.subjects[side].blueprint.era, &run.printed).tokens)
    };
    tokens.filter(|tokens| tokens.is_normal() && *tokens > 0.0)
}

/// Each profile divided by its run's tokens, if every run has some.
fn per_token(rounds: &[Pair<Profile>], tokens: &[Pair<Option<f64>>]) -> Option<Vec<Pair<Profile>>> {
    let mut scaled = rounds.to_vec();
    for (round, counts) in scaled.iter_mut().zip(tokens) {
        for side in Side::BOTH {
            round[side].scale(1.0 / counts[side]?);
        }
    }
    Some(scaled)
}
