//! ik_llama.cpp's `llama-sweep-bench`, which measures prompt and generation speed at each depth of the context.

use super::command_line::CommandLine;
use super::interface::{Kind, Reading, Workload};
use super::rows;
use crate::llama::era::Era;
use crate::llama::programs;
use crate::plan::CellPlan;
use crate::record::metric::{PROMPT_TOKEN_MS, TOKEN_MS, TOKENS_PER_S};

const KIND: Kind = Kind { names: &["sweep-bench", "llama-sweep-bench"], takes_run_command: false, open };
inventory::submit!(KIND);

/// It prints a row for each batch that fits into the context.
const DEFAULT_ARGUMENTS: &[(&str, &str)] = &[("-c", "2048"), ("-ub", "512")];

struct SweepBench(CommandLine);

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(SweepBench(CommandLine::of_tool(programs::SWEEP_BENCH, plan, threads, DEFAULT_ARGUMENTS, &[])))
}

impl Workload for SweepBench {
    fn command_line(&self) -> &CommandLine {
        &self.0
    }

    fn usual_metric(&self) -> &'static str {
        TOKEN_MS
    }

    fn is_test(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS)
    }

    fn metrics(&self) -> Vec<&'static str> {
        vec![TOKEN_MS, PROMPT_TOKEN_MS]
    }

    fn gives(&self, metric: &str) -> bool {
        metric.ends_with(TOKEN_MS) || metric.ends_with(TOKENS_PER_S)
    }

    fn read(&self, _era: &Era, output: &str) -> Reading {
        rows::read(output, |row| format!("d={}", row.get("N_KV").unwrap_or(&0.0)))
    }
}
