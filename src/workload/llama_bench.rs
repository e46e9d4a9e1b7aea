//! `llama-bench`, which measures prompt and generation speed apart.

use anyhow::Result;

use super::command_line::CommandLine;
use super::interface::{Kind, LONG_CONTEXT, Program, Reading, Workload};
use super::shorter::{self, Forms, Whole};
use crate::llama::era::Era;
use crate::llama::{Tool, bench_labels, bench_output, flags, timings};
use crate::record::metric::{LOAD_MS, OF_TIMING_LINES, PROMPT_TOKEN_MS, TOKEN_MS, TOKENS_PER_S};
use crate::settings::CellPlan;
use crate::system::process::Job;

pub const KIND: Kind = Kind { names: &["llama-bench"], takes_run_command: false, open };
inventory::submit!(KIND);

/// One repetition, unless loading is most of a run: llamatrack repeats runs itself, interleaved with other commits.
const FIXED_ARGUMENTS: &[(&str, &str)] = &[("-p", "512"), ("-n", "128"), ("-r", "1")];

/// The workload that has a metric for each of `llama-bench`'s tests.
struct LlamaBench {
    command_line: CommandLine,
    /// The number of repetitions is llamatrack's to choose.
    may_repeat: bool,
}

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(LlamaBench {
        command_line: CommandLine::of_tool(Tool::BENCH, plan, threads, FIXED_ARGUMENTS, &["-o", "json"]),
        may_repeat: plan.has_default_arguments && !flags::is_given(&plan.arguments, "-r"),
    })
}

impl Workload for LlamaBench {
    fn command_line(&self) -> &CommandLine {
        &self.command_line
    }

    fn usual_metric(&self) -> &'static str {
        if flags::value_of(&self.command_line.arguments, "-n") == Some("0") { PROMPT_TOKEN_MS } else { TOKEN_MS }
    }

    fn is_test(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS)
    }

    fn lengthening(&self) -> Option<&'static str> {
        let longest =
            ["-p", "-n", "-d", "-pg", "-gp"].map(|flag| flags::largest_count(&self.command_line.arguments, flag));
        longest.iter().flatten().all(|tokens| *tokens < LONG_CONTEXT).then_some("-- -d 0,8192")
    }

    fn shorter(&self, whole: &Whole<'_>) -> Option<Forms> {
        shorter::of_bench(whole)
    }

    fn metrics(&self) -> Vec<&'static str> {
        OF_TIMING_LINES.to_vec()
    }

    /// A further test's metrics have its name in front.
    fn gives(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS) || metric.ends_with(TOKENS_PER_S)
    }

    fn job(&self, program: &Program<'_>) -> Result<Job> {
        let mut job = self.command_line.job(program.staged, program.era, program.help)?;
        if program.repeats > 1
            && let Some(count) = job.command.iter_mut().skip_while(|word| *word != "-r").nth(1)
        {
            *count = program.repeats.to_string().into();
        }
        Ok(job)
    }

    fn read(&self, _era: &Era, output: &str) -> Reading {
        let tests = bench_output::parse(output);
        let mut metrics = bench_output::metrics(&tests);
        // Without a warm-up, its own figure would take in the filling of the context.
        if tests.iter().any(|test| test.depth > 0) && !flags::is_given(&self.command_line.arguments, "--no-warmup") {
            metrics.extend(first_load_ms(output).map(|load_ms| (LOAD_MS.to_owned(), load_ms)));
        }
        Reading {
            repeatable_s: self.may_repeat.then(|| seconds_of(&tests)),
            metrics,
            labels: bench_labels::labels(output, &tests),
            is_incomplete: tests.is_empty(),
            tokens: Some(tests.iter().map(|test| test.generated as f64).sum()),
            ..Reading::default()
        }
    }

    fn timed_s(&self, job: &Job, output: &str) -> Option<f64> {
        let tests = bench_output::parse(output);
        let repeats = if self.may_repeat {
            job.command.iter().rev().take_while(|word| *word != "-r").last()?.to_str()?.parse().ok()?
        } else {
            flags::largest_count(&self.command_line.arguments, "-r").unwrap_or(shorter::USUAL_REPEATS)
        };
        // The time that it takes to fill a context is not printed and would pass for loading, so there the log must say.
        let is_all_timed = !tests.is_empty() && tests.iter().all(|test| test.depth == 0);
        is_all_timed.then(|| repeats as f64 * seconds_of(&tests))
    }
}

/// How long one repetition of each test takes.
fn seconds_of(tests: &[bench_output::Test]) -> f64 {
    tests.iter().map(|test| test.prompt.saturating_add(test.generated) as f64 / test.tokens_per_s).sum()
}

/// The time to the end of the first warm-up. Each later test's `load time` counts the tests before it too.
fn first_load_ms(output: &str) -> Option<f64> {
    let line = output.lines().find(|line| line.contains("load time ="))?;
    timings::parse(line).pop()?.metrics.get(LOAD_MS).copied()
}
