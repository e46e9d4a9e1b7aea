//! `llamatrack bisect`.

use std::cell::{LazyCell, RefCell};

use anyhow::Result;
use serde_json::json;

use super::args::bisect::{Args, request};
use super::call::Call;
use super::commands::cli;
use super::exit::{DONE, INCONCLUSIVE, NO_CHANGE};
use super::interrupt::CANCEL;
use super::output::{Output, Showing};
use super::progress::{Display, complain};
use super::questions::Questions;
use super::shared_files;
use super::words::words_without;
use crate::engine::{Event, Reporter};
use crate::ops::bisect::{BisectReport, BisectRequest, Forecast, SUSPECTS_NAMED};
use crate::record::bisection::Verdict;
use crate::record::{Row, printable, quoted};
use crate::report::{advice, bisection_json, verdict};

pub fn run(call: &Call) -> Result<u8> {
    let args: Args = call.arguments()?;
    let showing = args.options.showing;
    // Its bar and its clock must not start while questions are open.
    let display = LazyCell::new(Display::new);
    let listener = |event: &Event| display.on(event);
    let events = Reporter::new(&listener);
    let request =
        if args.has_an_end() { request(call, &[], showing)? } else { request_by_asking(call, &args, &events)? };
    let output = if showing.dry_run {
        foretell(&request.dry_run(&events)?)?
    } else {
        let report = request.run(&events, &CANCEL)?;
        summarize(&report, &display).with_receipt(&report.receipt)
    };
    drop(display);
    output.show(showing.json)
}

/// Asks until the answers make a plan, and shows that with the line that repeats it.
fn request_by_asking(call: &Call, args: &Args, events: &Reporter<'_>) -> Result<BisectRequest> {
    let cells = call.settings(&args.options, &args.prebuilt)?.cells;
    let mut questions = Questions::new(&cells, args)?;
    let answered = |answers: &[String], showing: Showing| {
        let matches = cli().try_get_matches_from(words_without(&[]).with(answers))?;
        request(&Call::new(&cli(), &matches)?, answers, showing)
    };
    let (said, forecast, has_good_end) = loop {
        questions.ask()?;
        complain("");
        // What it says of answers that do not work is not worth reading.
        let said = RefCell::new(Vec::new());
        let planned = answered(&questions.flags(), Showing { dry_run: true, json: false }).and_then(|request| {
            let forecast = request.dry_run(&Reporter::new(&|event| said.borrow_mut().push(event.clone())))?;
            Ok((forecast, request.has_good_end()))
        });
        match planned {
            Ok((forecast, has_good_end)) => break (said.take(), forecast, has_good_end),
            Err(error) if CANCEL.is_cancelled() => return Err(error),
            Err(error) => complain(&format!("error: {error:#}\n\nChange an answer, or press Ctrl-C to leave.")),
        }
    };
    for event in &said {
        if let Event::Resolved { role, revision } = event {
            questions.shorten(role, revision.short());
        }
    }
    let line = quoted(words_without(&[]).with(&questions.flags()));
    complain(&format!("This line repeats it, and carries on after Ctrl-C:\n{line}\n"));
    show_plan(said, &forecast, events);
    if has_good_end {
        events.note(cost_of(&forecast));
    }
    answered(&questions.flags(), args.options.showing)
}

/// Passes on what a dry run has `said`, so that the bisect does not say it again.
fn show_plan(said: Vec<Event>, forecast: &Forecast, events: &Reporter<'_>) {
    for event in said {
        match event {
            Event::Resolved { role, revision } => events.resolved(role, &revision),
            Event::Note(sentence) => events.note(sentence),
            Event::Warning(sentence) => events.warn(sentence),
            other => events.emit(other),
        }
    }
    let is_newest = |row: &&Row| forecast.rows.last().is_some_and(|last| last.revision.id == row.revision.id);
    for command in forecast.rows.iter().filter(is_newest).filter_map(|row| row.command.as_deref()) {
        events.note(format!("each runs: {}", printable(command)));
    }
}

fn cost_of(Forecast { builds, runs, .. }: &Forecast) -> String {
    format!("a plain step takes about {builds} builds or downloads, and {runs} runs")
}

fn foretell(forecast: &Forecast) -> Result<Output> {
    let Forecast { rows, suspects, builds, runs } = forecast;
    let mut output = Output::of_plan(rows)?;
    if suspects.first().zip(suspects.last()).is_some_and(|(first, last)| first.1 > last.1) {
        output.text += "\n\nthe likeliest by their diffs alone, which are tried sooner:";
        for (commit, chance) in suspects.iter().take(SUSPECTS_NAMED) {
            output.text += &format!("\n  {:.0}% {commit}", 100.0 * chance);
        }
    }
    output.text += &format!("\n\n{}", cost_of(forecast));
    output.json["suspects"] =
        suspects.iter().map(|(commit, chance)| json!({ "commit": commit.id, "chance": chance })).collect();
    output.json["estimate"] = json!({ "builds": builds, "runs": runs });
    Ok(output)
}

/// It also leaves the bug report in the results folder.
pub fn summarize(BisectReport { bisection, explanations, receipt, .. }: &BisectReport, display: &Display) -> Output {
    let report = shared_files::write_bug_report(bisection, explanations, &receipt.out, display);
    let code = match bisection.verdict() {
        Verdict::Found => DONE,
        Verdict::NoChange => NO_CHANGE,
        Verdict::Inconclusive => INCONCLUSIVE,
    };
    let mut output = Output::new(verdict::details(bisection), bisection_json::of(bisection), code)
        .ending_with(&verdict::answer(bisection), &advice::after_bisect(bisection, report.as_deref()));
    for (index, (culprit, _)) in bisection.culprits().into_iter().enumerate() {
        if let Some(found) = explanations.iter().find(|explanation| explanation.is_of(culprit, bisection)) {
            output.text +=
                &format!("\n\nwhy {} differs from {}", culprit.ends.newer.short(), culprit.ends.older.short());
            let json = &mut output.json["culprits"][index];
            shared_files::add_explanation(found, &receipt.out, &mut output.text, json, display);
        }
    }
    output
}
