//! A command of which nothing is known but how to start it.

use super::command_line::CommandLine;
use super::interface::{Reading, Workload};
use super::timing_lines;
use crate::llama::era::Era;
use crate::llama::{log, timings};
use crate::record::metric::{DRAFT_ACCEPTANCE, OF_TIMING_LINES, OUTPUT, PROMPT_TOKEN_MS, TOKEN_MS, WALL_S};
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
        [&OF_TIMING_LINES[..], &[OUTPUT, DRAFT_ACCEPTANCE]].concat()
    }

    fn read(&self, era: &Era, output: &str) -> Reading {
        let mut reading = timing_lines::read(era, output).unwrap_or_default();
        reading.metrics.extend(timings::draft_acceptance(output).map(|share| (DRAFT_ACCEPTANCE.to_owned(), share)));
        reading
    }

    fn ends_early(&self, finished: &Finished) -> bool {
        log::stops_before_total(&finished.text(), log::GENERATING)
    }
}
