//! ik_llama.cpp's `llama-sweep-bench`, which measures prompt and generation speed at each depth of the context.

use super::command_line::CommandLine;
use super::interface::{Kind, Workload};
use super::rows::TableOfRates;
use super::shorter;
use crate::llama::programs;
use crate::settings::CellPlan;

const KIND: Kind = Kind { names: &["sweep-bench", "llama-sweep-bench"], takes_run_command: false, open };
inventory::submit!(KIND);

/// It prints a row for each batch that fits into the context.
const DEFAULT_ARGUMENTS: &[(&str, &str)] = &[("-c", "2048"), ("-ub", "512")];

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(TableOfRates {
        command_line: CommandLine::of_tool(programs::SWEEP_BENCH, plan, threads, DEFAULT_ARGUMENTS, &[]),
        settings: |row| format!("d={}", row.get("N_KV").unwrap_or(&0.0)),
        shorter: shorter::of_sweep_bench,
        may_lose_output: false,
    })
}
