//! The user's own command.

use super::command_line::CommandLine;
use super::interface::{Kind, Reading, Workload};
use super::timing_lines;
use crate::llama::era::Era;
use crate::plan::CellPlan;
use crate::record::metric::{OF_TIMING_LINES, OUTPUT, WALL_S};

pub const KIND: Kind = Kind { names: &["custom"], takes_run_command: true, open };

struct Custom(CommandLine);

fn open(plan: &CellPlan, _threads: usize) -> Box<dyn Workload> {
    Box::new(Custom(CommandLine::of_script(plan.run_command.as_deref().unwrap_or_default(), plan)))
}

impl Workload for Custom {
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
