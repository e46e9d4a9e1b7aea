//! `llama-perplexity`: how well the model predicts a text, alone or against the logits of the oldest revision.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::command_line::CommandLine;
use super::interface::{Kind, Logits, Program, Reading, Workload};
use crate::llama::era::Era;
use crate::llama::{flags, log, programs};
use crate::record::metric::{KL_DIVERGENCE, PERPLEXITY};
use crate::record::{digest, number};
use crate::settings::CellPlan;
use crate::system::process::{Finished, Job};

const KIND: Kind = Kind { names: &["perplexity", "llama-perplexity"], takes_run_command: false, open };
inventory::submit!(KIND);
const KL_KIND: Kind = Kind { names: &["kl-divergence"], takes_run_command: false, open: open_against_base };
inventory::submit!(KL_KIND);

/// The text that is scored unless the user gives one. It fills four short chunks.
const CORPUS: &str = include_str!("corpus.txt");
const DEFAULT_ARGUMENTS: &[(&str, &str)] = &[("-c", "128"), ("--chunks", "4")];
const KL_FLAG: &str = "--kl-divergence";
const BASE_FLAG: &str = "--kl-divergence-base";

/// The workload that measures a model's quality, as perplexity or as KL divergence.
struct Perplexity {
    command_line: CommandLine,
    /// Whether llamatrack makes the base logits, since the user has given none.
    needs_base: bool,
}

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(Perplexity::new(plan, threads, false))
}

fn open_against_base(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    Box::new(Perplexity::new(plan, threads, true))
}

impl Perplexity {
    fn new(plan: &CellPlan, threads: usize, is_against_base: bool) -> Self {
        let defaults = if has_text(&plan.arguments) { &[] } else { DEFAULT_ARGUMENTS };
        let needs_base = is_against_base && !flags::is_given(&plan.arguments, BASE_FLAG);
        let needs: &[&str] = if is_against_base && !needs_base { &[KL_FLAG] } else { &[] };
        Self { command_line: CommandLine::of_tool(programs::PERPLEXITY, plan, threads, defaults, needs), needs_base }
    }
}

fn has_text(arguments: &[String]) -> bool {
    ["-f", "-p", "-bf", KL_FLAG].iter().any(|flag| flags::is_given(arguments, flag))
}

impl Workload for Perplexity {
    fn command_line(&self) -> &CommandLine {
        &self.command_line
    }

    fn usual_metric(&self) -> &'static str {
        let is_against_base = self.needs_base || flags::is_given(&self.command_line.arguments, KL_FLAG);
        if is_against_base { KL_DIVERGENCE } else { PERPLEXITY }
    }

    fn metrics(&self) -> Vec<&'static str> {
        vec![self.usual_metric(), PERPLEXITY]
    }

    fn conditions(&self) -> Vec<String> {
        if has_text(&self.command_line.arguments) { Vec::new() } else { vec![format!("text {:.6}", digest([CORPUS]))] }
    }

    fn needs_base(&self) -> bool {
        self.needs_base
    }

    fn job(&self, program: &Program<'_>) -> Result<Job> {
        let mut job = self.command_line.job(program.staged, program.era, program.help)?;
        if !has_text(&self.command_line.arguments) {
            let corpus = program.staged.scratch.join("corpus.txt");
            std::fs::write(&corpus, CORPUS).with_context(|| format!("cannot write {}", corpus.display()))?;
            job.command.extend(["-f".into(), corpus.into()]);
        }
        match program.logits {
            Some(Logits::Write(file)) => job.command.extend([BASE_FLAG.into(), file.into()]),
            Some(Logits::Read(file)) => job.command.extend([BASE_FLAG.into(), file.into(), KL_FLAG.into()]),
            None => {}
        }
        Ok(job)
    }

    fn read(&self, _era: &Era, output: &str) -> Reading {
        static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
            let perplexity = r"(?:Final estimate: PPL =|Mean PPL\(Q\) +:) +(?<perplexity>[0-9.]+)";
            let divergence = r"(?:Mean +KLD:|KL-divergence statistics\s+Average:) +(?<kl_divergence>-?[0-9.]+)";
            Regex::new(&format!("{perplexity}|{divergence}")).expect("a valid pattern")
        });
        let mut reading = Reading::default();
        for found in FIGURE.captures_iter(output) {
            for name in [PERPLEXITY, KL_DIVERGENCE] {
                let Some(figure) = found.name(name).and_then(|text| number::parse(text.as_str(), '.')) else {
                    continue;
                };
                // The base logits are rounded, so a divergence of 0 can come out just below it.
                reading.metrics.insert(name.to_owned(), figure.max(0.0).abs());
                reading.last_digits.insert(name.to_owned(), number::last_digit(&found[name], figure));
            }
        }
        // The run that writes the base logits has only a perplexity.
        let is_against_base =
            ["kl_divergence:", "KL Divergence", "KL-Divergence"].iter().any(|mark| output.contains(mark));
        reading.is_incomplete = !reading.metrics.contains_key(if is_against_base { KL_DIVERGENCE } else { PERPLEXITY });
        reading
    }

    fn may_lose_output(&self, _era: &Era) -> bool {
        true
    }

    fn ends_early(&self, finished: &Finished) -> bool {
        log::stops_before_total(&finished.text(), log::LOADING)
    }
}
