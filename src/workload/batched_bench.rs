//! `llama-batched-bench`, which decodes several sequences at once.

use super::command_line::CommandLine;
use super::interface::{Kind, Workload};
use super::rows::TableOfRates;
use super::shorter;
use crate::llama::programs;
use crate::settings::CellPlan;

const KIND: Kind = Kind { names: &["batched-bench", "llama-batched-bench"], takes_run_command: false, open };
inventory::submit!(KIND);

const DEFAULT_ARGUMENTS: &[(&str, &str)] = &[("-c", "2048"), ("-npp", "128"), ("-ntg", "32"), ("-npl", "1,4")];

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(TableOfRates {
        command_line: CommandLine::of_tool(programs::BATCHED_BENCH, plan, threads, DEFAULT_ARGUMENTS, &[]),
        settings: |row| format!("b={}", row.get("B").unwrap_or(&1.0)),
        shorter: shorter::of_batched_bench,
        may_lose_output: true,
    })
}
