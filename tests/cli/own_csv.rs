//! Our own `results.csv`, imported into another folder, gives the history that it came from.

use std::fs;

use serde_json::{Value, json};

use crate::bisect::SHELL;
use crate::project::*;
use crate::verdicts::page_data;

/// The definition of `metric`, its figures between seams, and the missing shards, as the page draws them.
fn history(project: &Project, metric: &str) -> Value {
    let page = page_data(project);
    let metric_of = |chart: &Value| &page["metrics"][chart["metric"].as_u64().unwrap() as usize];
    let chart = page["charts"].as_array().unwrap().iter().find(|chart| metric_of(chart)["name"] == metric).unwrap();
    let medians = |stretch: &Value| {
        Vec::from_iter(
            stretch["points"].as_array().unwrap().iter().map(|point| point[1].as_f64().unwrap().round() as i64),
        )
    };
    let stretches = Vec::from_iter(chart["stretches"].as_array().unwrap().iter().map(medians));
    json!([metric_of(chart)["higherIsBetter"], metric_of(chart)["unit"], stretches, page["missingShards"]])
}

/// Imports the project's CSV where no repository knows its commits, and then in its own.
#[track_caller]
fn assert_imports_as(project: &Project, metric: &str, expected: &Value) {
    assert_eq!(history(project, metric), *expected);
    let csv = fs::read(project.out().join("results.csv")).unwrap();
    fs::remove_dir_all(project.out()).unwrap();
    for place in [&Project::empty(), project] {
        fs::write(place.path("results.csv"), &csv).unwrap();
        place.run("import ../results.csv --out llamatrack-results").expect(0);
        assert_eq!(history(place, metric), *expected);
    }
}

#[test]
fn a_metric_keeps_its_direction_and_unit_and_a_comparison_makes_no_seam() {
    let project = Project::shell(&[100.0, 100.0, 50.0, 50.0]);
    let metric = "[workload.game]\nrun-cmd = 'sh run.sh'\n[workload.game.metrics.score]\nregex = 'cost (\\S+)'\nunit = 'points; net'\nhigher-is-better = true\n";
    fs::write(project.path("suite.toml"), metric).unwrap();
    project.run("sweep --config ../suite.toml --repo . --runs 1").expect(0);
    project.run("compare @1 @2 --config ../suite.toml --repo . --env MODE=other").expect(0);
    assert_imports_as(&project, "score", &json!([true, "points; net", [[100, 100, 50, 50]], []]));
}

#[test]
fn shards_are_levelled_again_and_a_true_seam_stays() {
    let project = Project::shell(&[100.0; 10]);
    let slowed = r#"--run-cmd 'sh run.sh | awk "{ print \$1, \$2 * $SLOWNESS }"' --regex 'cost=cost (\S+)'"#;
    for (index, slowness) in [(0, "1"), (1, "1.25")] {
        let mut sweep = project.command(&format!("sweep {slowed} --runs 1 --to @7 --shard {index}/2"));
        Outcome::from(sweep.env("SLOWNESS", slowness)).expect(0);
    }
    project.run(&format!("sweep {SHELL} --runs 1 --from @8")).expect(0);
    assert_imports_as(&project, "cost", &json!([false, "", [vec![100; 8], vec![100; 2]], []]));
}

#[test]
fn the_nights_of_a_nightly_sweep_stay_one_history() {
    let project = Project::shell(&[100.0; 6]);
    for night in ["--to @1", "--since-last --to @3", "--since-last"] {
        project.run(&format!("sweep {SHELL} --runs 1 {night}")).expect(0);
    }
    assert_imports_as(&project, "cost", &json!([false, "", [vec![100; 6]], []]));
}

#[test]
fn a_new_meaning_of_one_metric_is_no_seam_in_another() {
    let project = Project::empty();
    let row = |commit: &str, setup: &str, cell: Value| {
        format!("{commit},5,7,ok,{setup},\"{}\"\n", cell.to_string().replace('"', "\"\""))
    };
    let rows = [
        row("c0", "#1", json!({ "position": 0, "series": "#0", "quirks": ["eval-includes-prompt"] })),
        row("c1", "#2", json!({ "position": 1, "series": "#0" })),
    ];
    let header = "commit,load time,eval token time,status,setup,for_import\n";
    fs::write(project.path("results.csv"), header.to_owned() + &rows.concat()).unwrap();
    project.run("import ../results.csv --out llamatrack-results").expect(0);
    assert_imports_as(&project, "load_ms", &json!([false, "ms", [[5, 5]], []]));
    assert_eq!(history(&project, "token_ms")[2], json!([[7], [7]]));

    fs::write(project.path("results.csv"), format!("{header}c0,5,7,ok,#1,oops\n")).unwrap();
    project.run("import ../results.csv").expect(1).says("`for_import` on line 2");
}
