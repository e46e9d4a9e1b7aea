//! Bisects any project through the library. The `llamatrack` program must be on the `PATH`.
//!
//! ```sh
//! cargo run --example bisect -- REPO GOOD 'make' './bench'
//! ```

use std::process::ExitCode;

use llamatrack::{BisectRequest, Cancel, Error, Event, Settings, Verdict};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [repo, good, build, run] = &arguments[..] else {
        eprintln!("usage: bisect REPO GOOD BUILD_COMMAND RUN_COMMAND");
        return ExitCode::FAILURE;
    };
    let settings = Settings::new(repo).build_command(build).run_command(run);
    match bisect(settings, good) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn bisect(settings: Settings, good: &str) -> Result<(), Error> {
    let mut request = BisectRequest::new(settings, good);
    request.min_effect = 0.1;
    let report = llamatrack::bisect(&request, &show, &Cancel::default())?;
    if report.verdict() == Verdict::NoChange {
        println!("the newer end is not 10% slower");
    }
    for culprit in report.culprits() {
        let percent = culprit.change.map_or(0.0, |change| 100.0 * change.size);
        for commit in &culprit.commits {
            println!("{percent:+.1}% at {commit}");
        }
    }
    for open in report.unresolved() {
        println!("open from {} to {}: {}", open.good.short(), open.bad.short(), open.why);
    }
    Ok(())
}

fn show(event: &Event) {
    match event {
        Event::Building(revisions) => revisions.iter().for_each(|revision| eprintln!("building {revision}")),
        Event::Warning(sentence) => eprintln!("warning: {sentence}"),
        _ => {}
    }
}
