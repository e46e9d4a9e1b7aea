//! `test-backend-ops perf`, which times single ggml operations and needs no model.

use std::sync::LazyLock;

use regex::Regex;

use super::command_line::CommandLine;
use super::interface::{Kind, Reading, Workload};
use crate::llama::era::Era;
use crate::llama::{flags, programs};
use crate::record::metric::{self, WALL_S};
use crate::record::{Sample, number};
use crate::settings::CellPlan;

const KIND: Kind = Kind { names: &["backend-ops", "test-backend-ops"], takes_run_command: false, open };
inventory::submit!(KIND);

/// Each case's metric is in microseconds, and ends in this.
const UNIT: &str = "us";

/// The workload that has a metric for each case of an operation.
struct BackendOps(CommandLine);

fn open(plan: &CellPlan, _threads: usize) -> Box<dyn Workload> {
    let mut arguments = plan.arguments.clone();
    if !arguments.iter().any(|word| word == "perf") {
        arguments.retain(|word| word != "test");
        arguments.insert(0, "perf".to_owned());
    }
    // It skips the CPU unless that is named.
    let is_on_the_cpu = plan.build.backend.map_or(plan.has_default_arguments, |backend| !backend.is_device());
    if is_on_the_cpu && !flags::is_given(&arguments, "-b") {
        arguments.extend(["-b".to_owned(), "CPU".to_owned()]);
    }
    let mut command_line = CommandLine::without_model(programs::BACKEND_OPS, plan, arguments);
    if !flags::is_given(&plan.arguments, "-o") {
        command_line.warnings.push(
            "each of several hundred cases takes a second in every run; choose an operation, as in `-- -o ADD`".into(),
        );
    }
    Box::new(BackendOps(command_line))
}

impl Workload for BackendOps {
    fn command_line(&self) -> &CommandLine {
        &self.0
    }

    /// Commits add and drop cases, so no sum of them would compare. The cases are its tests.
    fn usual_metric(&self) -> &'static str {
        WALL_S
    }

    fn is_test(&self, metric: &str) -> bool {
        self.gives(metric)
    }

    /// A case that is gone was dropped or renamed. One that is lost is still listed, as not supported.
    fn owes(&self, metric: &str, run: &Sample) -> bool {
        run.labels.contains_key(metric)
    }

    fn metrics(&self) -> Vec<&'static str> {
        Vec::new()
    }

    fn gives(&self, metric: &str) -> bool {
        metric.ends_with(&format!("_{UNIT}"))
    }

    fn build_options(&self) -> &'static [&'static str] {
        &["LLAMA_BUILD_TESTS=ON"]
    }

    fn read(&self, _era: &Era, output: &str) -> Reading {
        read_cases(output)
    }
}

/// With several devices, each case is named by its device too. Of a case that comes twice, the first counts.
fn read_cases(output: &str) -> Reading {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let device = r"^Backend [0-9]+/[0-9]+:? \(?(?<device>\w+)";
        let case = r"^ +(?<case>\w+\(.*\)): +(?:[0-9]+ runs - +(?<time>[0-9.,]+) us/run|not supported)";
        Regex::new(&format!("(?m){device}|{case}")).expect("a valid pattern")
    });
    let mut cases = Vec::new();
    let mut device = "";
    for line in LINE.captures_iter(output) {
        match (line.name("device"), line.name("case")) {
            (Some(name), _) => device = name.as_str(),
            (_, Some(case)) => cases.push((device, case.as_str(), line.name("time").map(|time| time.as_str()))),
            _ => {}
        }
    }
    let measured = || cases.iter().filter(|(.., time)| time.is_some()).map(|(device, ..)| device);
    let has_one_device = measured().all(|device| Some(device) == measured().next());
    let mut reading = Reading::default();
    for (device, case, text) in cases {
        let label = if has_one_device { case.to_owned() } else { format!("{case} on {device}") };
        let name = metric::of_row(&label, UNIT);
        if let Some(text) = text
            && let Some(time) = number::with_decimals(text)
        {
            reading.metrics.entry(name.clone()).or_insert(time);
            reading.last_digits.entry(name.clone()).or_insert(number::last_digit(text, time));
        }
        reading.labels.entry(name).or_insert(label);
    }
    reading.is_incomplete = reading.metrics.is_empty();
    reading
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_case_is_a_metric_and_an_unsupported_one_is_none() {
        let one = "Backend 1/2: CUDA0\n  ADD(type=f32,ne=[4,1]):     8190 runs -     1.25 us/run -  48 kB/run\n  \
                   CPY(type=q2): not supported\n";
        assert_eq!(Vec::from_iter(read_cases(one).metrics), [("ADD_type_f32_ne_4_1_us".to_owned(), 1.25)]);
        assert_eq!(read_cases(one).labels["CPY_type_q2_us"], "CPY(type=q2)");
        let two = format!("{one}Backend 2/2 (CPU)\n  ADD(type=f32,ne=[4,1]): 9 runs - 7.00 us/run");
        assert_eq!(read_cases(&two).metrics["ADD_type_f32_ne_4_1_on_CPU_us"], 7.0);
    }
}
