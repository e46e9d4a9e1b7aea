//! `llama-batched-bench`, which decodes several sequences at once.

use super::command_line::CommandLine;
use super::interface::{Kind, Reading, Workload};
use super::rows;
use crate::llama::era::Era;
use crate::llama::programs;
use crate::plan::CellPlan;
use crate::record::metric::{PROMPT_TOKEN_MS, TOKEN_MS, TOKENS_PER_S};

const KIND: Kind = Kind { names: &["batched-bench", "llama-batched-bench"], takes_run_command: false, open };
inventory::submit!(KIND);

const DEFAULT_ARGUMENTS: &[(&str, &str)] = &[("-c", "2048"), ("-npp", "128"), ("-ntg", "32"), ("-npl", "1,4")];

struct BatchedBench(CommandLine);

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(BatchedBench(CommandLine::of_tool(programs::BATCHED_BENCH, plan, threads, DEFAULT_ARGUMENTS, &[])))
}

impl Workload for BatchedBench {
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
        rows::read(output, |row| format!("b={}", row.get("B").unwrap_or(&1.0)))
    }

    fn may_lose_output(&self, _era: &Era) -> bool {
        true
    }
}
