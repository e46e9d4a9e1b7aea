//! `llama-bench`, which measures prompt and generation speed apart.

use super::command_line::CommandLine;
use super::interface::{Kind, LONG_CONTEXT, Reading, Workload};
use crate::llama::era::Era;
use crate::llama::{Tool, bench_labels, bench_output, flags};
use crate::plan::CellPlan;
use crate::record::metric::{OF_TIMING_LINES, PROMPT_TOKEN_MS, TOKEN_MS, TOKENS_PER_S};

pub const KIND: Kind = Kind { names: &["llama-bench"], takes_run_command: false, open };
inventory::submit!(KIND);

/// One repetition: llamatrack repeats runs itself, interleaved with other commits.
const FIXED_ARGUMENTS: &[(&str, &str)] = &[("-p", "512"), ("-n", "128"), ("-r", "1")];

struct LlamaBench(CommandLine);

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(LlamaBench(CommandLine::of_tool(Tool::BENCH, plan, threads, FIXED_ARGUMENTS, &["-o", "json"])))
}

impl Workload for LlamaBench {
    fn command_line(&self) -> &CommandLine {
        &self.0
    }

    fn usual_metric(&self) -> &'static str {
        if flags::value_of(&self.0.arguments, "-n") == Some("0") { PROMPT_TOKEN_MS } else { TOKEN_MS }
    }

    fn is_test(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS)
    }

    fn lengthening(&self) -> Option<&'static str> {
        let longest = ["-p", "-n", "-d", "-pg", "-gp"].map(|flag| flags::largest_count(&self.0.arguments, flag));
        longest.iter().flatten().all(|tokens| *tokens < LONG_CONTEXT).then_some("-- -d 0,8192")
    }

    fn metrics(&self) -> Vec<&'static str> {
        OF_TIMING_LINES.to_vec()
    }

    /// A further test's metrics have its name in front.
    fn gives(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS) || metric.ends_with(TOKENS_PER_S)
    }

    fn read(&self, _era: &Era, output: &str) -> Reading {
        let tests = bench_output::parse(output);
        Reading {
            metrics: bench_output::metrics(&tests),
            labels: bench_labels::labels(output, &tests),
            is_incomplete: tests.is_empty(),
            tokens: Some(tests.iter().map(|test| test.generated as f64).sum()),
            ..Reading::default()
        }
    }
}
