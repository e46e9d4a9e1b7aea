//! A command of which nothing is known but how to start it.

use super::command_line::CommandLine;
use super::interface::{Reading, Workload};
use super::timing_lines;
use crate::llama::era::Era;
use crate::llama::log;
use crate::record::metric::{OF_TIMING_LINES, OUTPUT, PROMPT_TOKEN_MS, TOKEN_MS, WALL_S};
use crate::system::process::Finished;

/// It is judged by the clock, and llama.cpp's timing lines are read if it prints any.
pub struct Clocked(pub CommandLine);

impl Workload for Clocked {
    fn command_line(&self) -> &CommandLine {
        &self.0
    }

    fn usual_metric(&self) -> &'static str {
        WALL_S
    }

    fn is_test(&self, metric: &str) -> bool {
        [WALL_S, TOKEN_MS, PROMPT_TOKEN_MS].contains(&metric)
    }

    fn metrics(&self) -> Vec<&'static str> {
        [&OF_TIMING_LINES[..], &[OUTPUT]].concat()
    }

    fn read(&self, era: &Era, output: &str) -> Reading {
        timing_lines::read(era, output).unwrap_or_default()
    }

    fn ends_early(&self, finished: &Finished) -> bool {
        log::stops_before_total(&finished.text(), log::GENERATING)
    }
}
