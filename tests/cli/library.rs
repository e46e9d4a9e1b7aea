//! The library, called as another program would call it.

use std::cell::Cell;

use llamatrack::{
    BisectRequest, Cancel, CheckRequest, CompareRequest, Error, Event, PairVerdict, Settings, Status, SweepRequest,
    Verdict,
};

use crate::project::*;

fn settings(project: &Project) -> Settings {
    Settings::new(project.repo())
        .launcher(env!("CARGO_BIN_EXE_llamatrack"))
        .out(project.out())
        .cache_dir(project.path("cache"))
        .run_command("sh run.sh")
        .regex("cost", r"cost (\S+)")
        .unwrap()
}

#[test]
fn all_four_operations_give_typed_reports_and_share_a_folder_with_the_command_line() {
    let project = Project::shell(&[10.0, 10.0, 10.0, 10.0, 20.0, 20.0, 20.0, 20.0]);
    let (commits, cancel) = (&project.commits, Cancel::default());

    let swept = llamatrack::sweep(&SweepRequest::new(settings(&project)), &|_| {}, &cancel).unwrap();
    assert!(swept.rows().all(|row| row.status() == Status::Ok));
    assert_eq!(swept.rows().map(|row| row.median("cost").unwrap()).sum::<f64>(), 120.0);
    let step = swept.change_points().iter().find(|step| step.metric == "cost").unwrap();
    assert_eq!(step.revision.id, commits[4]);

    let found = llamatrack::bisect(&BisectRequest::new(settings(&project), &commits[0]), &|_| {}, &cancel).unwrap();
    assert_eq!((found.verdict(), &found.culprits()[0].commits[0].id), (Verdict::Found, &commits[4]));

    let request = CompareRequest::new(settings(&project), &commits[7], &commits[0]);
    assert_eq!(llamatrack::compare(&request, &|_| {}, &cancel).unwrap().verdict(), PairVerdict::Better);
    let request = CheckRequest::new(settings(&project), &commits[0]);
    assert_eq!(llamatrack::check(&request, &|_| {}, &cancel).unwrap().verdict(), PairVerdict::Worse);

    project.run("report --format markdown").expect(0).says("step 4");
}

#[test]
fn a_cancelled_sweep_keeps_its_runs_and_a_new_call_makes_only_the_rest() {
    let project = Project::shell(&[1.0; 3]);
    let (request, cancel, runs) = (SweepRequest::new(settings(&project)), Cancel::default(), Cell::new(0));
    let cancel_after_four_runs = |event: &Event| {
        if let Event::Swept { .. } = event {
            runs.set(runs.get() + 1);
        }
        if runs.get() == 4 {
            cancel.cancel();
        }
    };
    assert!(matches!(llamatrack::sweep(&request, &cancel_after_four_runs, &cancel), Err(Error::Cancelled)));
    let work = llamatrack::sweep(&request, &|_| {}, &Cancel::default()).unwrap().work();
    assert_eq!((work.stored_runs, work.runs), (4, 3 + 5), "each row is checked once");
}

#[test]
fn a_request_that_cannot_be_met_is_a_usage_error() {
    let project = Project::shell(&[1.0]);
    let request = SweepRequest::new(settings(&project).metric("cots"));
    let error = llamatrack::sweep(&request, &|_| {}, &Cancel::default()).unwrap_err();
    assert!(matches!(&error, Error::Usage(text) if text.contains("cost")), "{error}");
}

#[test]
fn quality_is_judged_finely_as_on_the_command_line() {
    let settings = Settings::new(".");
    assert_eq!(BisectRequest::new(settings.clone(), "a").min_effect, 0.05);
    assert_eq!(BisectRequest::new(settings.clone().workload("perplexity"), "a").min_effect, 0.005);
    assert_eq!(CompareRequest::new(settings.metric("perplexity"), "a", "b").min_effect, 0.005);
}

#[test]
fn models_are_chosen_as_on_the_command_line() {
    let project = Project::llama(&["GGUF_VERSION 3"]);
    for file in ["a.gguf", "b.gguf"] {
        project.run(&format!("model synth --synth tiny --output ../{file}")).expect(0);
    }
    let plain = Settings::new(project.repo())
        .launcher(env!("CARGO_BIN_EXE_llamatrack"))
        .out(project.out())
        .cache_dir(project.path("cache"));
    let several = plain.clone().model(project.path("a.gguf")).model(project.path("b.gguf"));
    let twin = plain.synth(&format!("like={}", project.path("a.gguf").display())).unwrap();
    for settings in [several, twin] {
        let mut request = SweepRequest::new(settings);
        request.runs = 1;
        llamatrack::sweep(&request, &|_| {}, &Cancel::default()).unwrap();
    }
    let mut cells = project.column("workload");
    cells.sort();
    assert_eq!(cells, ["main", "main[model=a.gguf]", "main[model=b.gguf]"]);
    assert!(project.column("setup").iter().any(|setup| setup.contains("twin-of-a")));
}

#[test]
fn timed_builds_use_no_cache_as_on_the_command_line() {
    let project = Project::llama(&[""]);
    let builds = project.path("builds");
    let timed = settings(&project).build_command(&format!("echo >> '{}'", builds.display())).metric("build_s");
    let mut request = SweepRequest::new(timed.run_command("echo cost 1"));
    request.runs = 2;
    llamatrack::sweep(&request, &|_| {}, &Cancel::default()).unwrap();
    assert!(std::fs::read(builds).unwrap().len() >= 2);
    assert_eq!(project.run("cache --json").expect(0).json()["builds"]["bytes"], 0);
}
