//! What users rely on from one release to the next.

use std::fs;

use crate::project::*;

/// What the release that wrote `fixtures/results-v1` made of it.
fn snapshot(name: &str) -> String {
    fs::read_to_string(fixture("surface").join(name)).unwrap()
}

#[test]
fn a_results_folder_of_format_1_gives_the_same_rows_changes_and_exports() {
    let project = Project::empty();
    project.run(&format!("merge '{}'", fixture("results-v1").display())).expect(0);

    let promised = snapshot("results-v1.csv");
    let promised: Vec<Row> = csv::Reader::from_reader(promised.as_bytes()).deserialize().map(Result::unwrap).collect();
    let mut rows = project.rows();
    rows.iter_mut().for_each(|row| row.retain(|column, _| promised[0].contains_key(column)));
    assert_eq!(rows, promised);

    // How sure a step is may be judged anew, but not where it is or how large.
    let mut changes = String::new();
    for change in project.run("report --json").expect(0).json()["change_points"].as_array().unwrap() {
        let names = ["workload", "metric", "previous", "commit", "bisected"].map(|key| change[key].to_string());
        let figures = ["before", "after", "change"].map(|key| format!("{:.4}", change[key].as_f64().unwrap()));
        changes += &format!("{} {}\n", names.join(" "), figures.join(" "));
    }
    assert_eq!(changes, snapshot("results-v1-changes.txt"));

    let bencher = project.run("report --format bencher").expect(0).json().to_string() + "\n";
    assert_eq!(bencher, snapshot("results-v1-bencher.json"));
    let pivot = project.run("report --format pivot").expect(0).stdout;
    assert_eq!(pivot, snapshot("results-v1-pivot.csv"));
}
