//! Any other program of llama.cpp that the user's command names. It is judged by the clock.

use super::command_line::CommandLine;
use super::interface::{Reading, Workload};
use super::timing_lines;
use crate::llama::era::Era;
use crate::llama::{Tool, flags};
use crate::plan::CellPlan;
use crate::record::metric::{OF_TIMING_LINES, OUTPUT, WALL_S};

struct OtherProgram(CommandLine);

pub fn open(tool: Tool, plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    // Some, such as `llama-quantize`, take their files by position.
    let has_model = !plan.models.is_empty() || plan.synth.is_some() || flags::is_given(&plan.arguments, "-hf");
    Box::new(OtherProgram(if has_model {
        CommandLine::of_tool(tool, plan, threads, &[], &[])
    } else {
        CommandLine::without_model(tool, plan, plan.arguments.clone())
    }))
}

impl Workload for OtherProgram {
    fn command_line(&self) -> &CommandLine {
        &self.0
    }

    fn usual_metric(&self) -> &'static str {
        WALL_S
    }

    fn metrics(&self) -> Vec<&'static str> {
        [&OF_TIMING_LINES[..], &[OUTPUT]].concat()
    }

    fn read(&self, era: &Era, output: &str) -> Reading {
        timing_lines::read(era, output).unwrap_or_default()
    }
}
