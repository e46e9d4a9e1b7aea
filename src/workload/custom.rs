//! The user's own command.

use super::clocked::Clocked;
use super::command_line::CommandLine;
use super::interface::{Kind, Workload};
use crate::settings::CellPlan;

pub const KIND: Kind = Kind { names: &["custom"], takes_run_command: true, open };

fn open(plan: &CellPlan, _threads: usize) -> Box<dyn Workload> {
    Box::new(Clocked(CommandLine::of_script(plan.run_command.as_deref().unwrap_or_default(), plan)))
}
