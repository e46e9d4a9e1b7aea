//! Calls one of the library's four functions on a command that prints `cost=N`. `scripts/bench-scale.sh` times it.
//!
//! ```sh
//! cargo run --example operations -- compare REPO OLDER OUT './bench'
//! ```

use anyhow::{Result, bail};
use llamatrack::{BisectRequest, Cancel, CheckRequest, CompareRequest, Event, Settings, SweepRequest};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [function, repo, older, out, run] = &arguments[..] else {
        bail!("usage: operations sweep|bisect|compare|check REPO OLDER OUT RUN_COMMAND");
    };
    let settings = Settings::new(repo).out(out).run_command(run).regex("cost", r"cost=(\d+)")?;
    let (on, cancel) = (&|_: &Event| {}, &Cancel::default());
    match function.as_str() {
        "sweep" => {
            let mut request = SweepRequest::new(settings);
            (request.from, request.runs) = (Some(older.clone()), 1);
            let report = llamatrack::sweep(&request, on, cancel)?;
            println!("{} rows, {} steps", report.rows().count(), report.change_points().len());
        }
        "bisect" => {
            for culprit in llamatrack::bisect(&BisectRequest::new(settings, older), on, cancel)?.culprits() {
                println!("found: {}", culprit.commits[0]);
            }
        }
        "compare" => {
            let request = CompareRequest::new(settings, older, "HEAD");
            println!("{:?}", llamatrack::compare(&request, on, cancel)?.verdict());
        }
        "check" => println!("{:?}", llamatrack::check(&CheckRequest::new(settings, older), on, cancel)?.verdict()),
        other => bail!("the library has no function `{other}`"),
    }
    Ok(())
}
