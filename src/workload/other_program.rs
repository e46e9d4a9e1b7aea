//! Any other program of llama.cpp that the user's command names. It is judged by the clock.

use super::clocked::Clocked;
use super::command_line::CommandLine;
use super::interface::Workload;
use crate::llama::{Tool, flags};
use crate::settings::CellPlan;

pub fn open(tool: Tool, plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    // Some, such as `llama-quantize`, take their files by position.
    let has_model = !plan.models.is_empty() || plan.synth.is_some() || flags::is_given(&plan.arguments, "-hf");
    Box::new(Clocked(if has_model {
        CommandLine::of_tool(tool, plan, threads, &[], &[])
    } else {
        CommandLine::without_model(tool, plan, plan.arguments.clone())
    }))
}
