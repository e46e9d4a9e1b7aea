//! llama.cpp's text generator: `main`, `llama-cli` or `llama-completion`.

use super::command_line::CommandLine;
use super::interface::{Kind, LONG_CONTEXT, Reading, Workload};
use super::shorter::{self, Forms, Whole};
use super::timing_lines;
use crate::llama::era::Era;
use crate::llama::{Tool, flags, log};
use crate::record::Container;
use crate::record::metric::{EVAL_MS, OF_TIMING_LINES, OUTPUT, PROMPT_TOKEN_MS, TOKEN_MS};
use crate::settings::CellPlan;
use crate::system::process::Finished;

pub const KIND: Kind = Kind { names: &["main", "llama-cli", "llama-completion"], takes_run_command: false, open };
inventory::submit!(KIND);

/// Every commit since `-c` takes these, spelled just so. A seed of 0 once meant "use the clock".
const FIXED_ARGUMENTS: &[(&str, &str)] = &[
    ("-p", "Here is a long story about how programming came to be:"),
    ("-n", "256"),
    ("-c", "1024"),
    ("--top_k", "40"),
    ("--top_p", "0.95"),
    ("--repeat_last_n", "64"),
    ("--repeat_penalty", "1.1"),
    ("-s", "1"),
];

/// The workload that generates text from one prompt, and is judged by its timing lines.
struct Generator(CommandLine);

fn open(plan: &CellPlan, threads: usize) -> Box<dyn Workload> {
    // Unlike a temperature of 0, this is greedy in every era.
    let needs: &[&str] = if plan.keeps_output() { &["--top_k", "1"] } else { &[] };
    let mut command_line = CommandLine::of_tool(Tool::GENERATOR, plan, threads, FIXED_ARGUMENTS, needs);
    if !flags::is_given(&command_line.arguments, "-n") {
        command_line
            .warnings
            .push("with no -n a run lasts until the model stops, which may be never; add `-- -n 128`".into());
    }
    Box::new(Generator(command_line))
}

fn is_gguf(era: &Era) -> bool {
    era.container.is_some_and(Container::is_gguf)
}

impl Workload for Generator {
    fn command_line(&self) -> &CommandLine {
        &self.0
    }

    fn usual_metric(&self) -> &'static str {
        TOKEN_MS
    }

    fn is_test(&self, metric: &str) -> bool {
        [TOKEN_MS, PROMPT_TOKEN_MS].contains(&metric)
    }

    fn lengthening(&self) -> Option<&'static str> {
        let arguments = &self.0.arguments;
        let prompt_words = flags::value_of(arguments, "-p").map_or(0, |prompt| prompt.split_whitespace().count());
        let is_short = flags::largest_count(arguments, "-n")?.saturating_add(prompt_words as u64) < LONG_CONTEXT;
        (is_short && !flags::is_given(arguments, "-f")).then_some("--workload llama-bench -- -d 0,8192")
    }

    fn shorter(&self, whole: &Whole<'_>) -> Option<Forms> {
        shorter::of_generator(whole)
    }

    fn metrics(&self) -> Vec<&'static str> {
        [&OF_TIMING_LINES[..], &[OUTPUT]].concat()
    }

    fn read(&self, era: &Era, output: &str) -> Reading {
        let Some(mut reading) = timing_lines::read(era, output) else {
            return Reading { is_incomplete: true, ..Reading::default() };
        };
        reading.is_incomplete = is_gguf(era) && !reading.metrics.contains_key(EVAL_MS);
        let asked = flags::value_of(&self.0.arguments, "-n").and_then(|count| count.parse::<u32>().ok());
        match (reading.tokens, asked) {
            (Some(got), Some(asked)) if got < f64::from(asked) => {
                reading.notes.push(format!("only {got} of {asked} tokens came"));
            }
            (None, Some(asked)) if output.contains("[end of text]") => {
                reading.notes.push(format!("fewer than {asked} tokens came"));
            }
            _ => {}
        }
        reading
    }

    /// Recent builds exit without waiting for the thread that writes their log.
    fn may_lose_output(&self, era: &Era) -> bool {
        is_gguf(era)
    }

    fn ends_early(&self, finished: &Finished) -> bool {
        log::stops_before_total(&finished.text(), log::GENERATING)
    }
}
