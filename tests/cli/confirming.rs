//! A sweep has the search place and size its steps, and `--refine` builds what lies inside them.

use std::fs;

use serde_json::Value;

use crate::bisect::SHELL;
use crate::project::*;
use crate::statistics::{planted, run};

/// For each step in `cost`, oldest first: the commits on its two sides, and its size in percent.
fn steps(project: &Project, json: &Value) -> Vec<(usize, usize, i32)> {
    let own = json["change_points"].as_array().unwrap().iter().filter(|step| step["metric"] == "cost");
    let index = |id: &Value| project.index_of(id.as_str().unwrap());
    let size = |step: &Value| (100.0 * step["change"].as_f64().unwrap()).round() as i32;
    let mut steps = Vec::from_iter(own.map(|step| (index(&step["previous"]), index(&step["commit"]), size(step))));
    steps.sort_unstable();
    steps
}

/// Each of `pieces` is so many commits at one level.
fn levels(pieces: &[(usize, i32)]) -> Vec<i32> {
    pieces.iter().flat_map(|(count, level)| vec![*level; *count]).collect()
}

fn reported(project: &Project) -> Vec<(usize, usize, i32)> {
    steps(project, &project.run("report --json").expect(0).json())
}

#[test]
fn a_step_that_the_swept_runs_misplace_is_put_at_its_commit() {
    // In the sweep's one pass, the commit before the step is as slow as those after it.
    let script = "echo cost $((n < 12 && index == 5 ? 1300 : level))";
    let project = planted(&levels(&[(6, 1000), (6, 1300)]), script);
    let json = run(&project, "sweep --runs 1").expect(0).json();
    assert_eq!(steps(&project, &json), [(5, 6, 30)]);
    assert_eq!(reported(&project), [(5, 6, 30)]);
}

#[test]
fn a_second_step_that_the_swept_runs_hide_is_found_and_both_have_their_own_size() {
    let script = "echo cost $((n < 12 && level == 1500 ? 1200 : level))";
    let project = planted(&levels(&[(5, 1000), (2, 1500), (5, 1200)]), script);
    assert_eq!(steps(&project, &run(&project, "sweep --runs 1").expect(0).json()), [(4, 5, 50), (6, 7, -20)]);
}

#[test]
fn a_step_or_a_slope_that_fresh_runs_do_not_show_is_not_reported() {
    for swept in ["index < 6 ? 1000 : 1300", "1000 + 30 * index"] {
        let project = planted(&[1000; 12], &format!("echo cost $((n < 12 ? ({swept}) : level))"));
        run(&project, "sweep --runs 1").expect(0).says("confirming a change of cost");
        let json = project.run("report --json").expect(0).json();
        let slopes = json["slopes"].as_array().unwrap().iter().filter(|slope| slope["metric"] == "cost");
        assert_eq!((steps(&project, &json), slopes.count()), (vec![], 0), "{swept}");
    }
}

#[test]
fn a_thinned_sweep_names_ranges_and_measures_no_other_commit() {
    let script = r#": > "$STATE/ran-$index"; echo cost $level"#;
    let project = planted(&levels(&[(3, 1000), (4, 2000), (3, 1500), (3, 3000)]), script);
    let json = run(&project, "sweep --steps 4").expect(0).json();
    assert_eq!(steps(&project, &json), [(0, 4, 100), (4, 8, -25), (8, 12, 100)]);
    let ran = Vec::from_iter((0..13).filter(|index| project.path(&format!("state/ran-{index}")).exists()));
    assert_eq!(ran, [0, 4, 8, 12]);
    assert!(json["rows"].as_array().unwrap().iter().all(|row| row["runs"] == 3), "{json}");

    let mut again = project.command(&format!("sweep --steps 4 {SHELL}"));
    let range = format!("{}..{} somewhere in 4 commits", &project.commits[4][..9], &project.commits[8][..9]);
    let again = Outcome::from(again.env("STATE", project.path("state"))).expect(0).says(&range).says("--refine");
    assert!(!again.stderr.contains("confirming a change of cost"), "{}", again.stderr);
}

#[test]
fn refining_takes_the_largest_change_first_and_carries_on_after_an_interrupt() {
    // Only the search for the smaller step runs commits 1 to 3.
    let script =
        r#"case $index in [123]) : > "$STATE/reached"; [ -e "$STATE/go" ] || sleep 60; esac; echo cost $level"#;
    let project = planted(&levels(&[(2, 1000), (5, 1200), (2, 2400)]), script);
    let sweep = "sweep --steps 3 --refine";
    let mut first = project.command(&format!("{sweep} {SHELL} --json"));
    let first = first.env("STATE", project.path("state")).stdout(std::process::Stdio::piped());
    let first = first.stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until(|| project.path("state/reached").exists());
    kill("-INT", first.id());
    let json: Value = serde_json::from_slice(&first.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(steps(&project, &json), [(0, 4, 20), (6, 7, 100)]);
    assert_eq!(json["open"][0]["reason"], "stopped");
    project.run("report --format markdown").expect(0).says("## Left open");
    assert_eq!(reported(&project), [(0, 4, 20), (6, 7, 100)]);

    fs::write(project.path("state/go"), "").unwrap();
    let second = run(&project, sweep).expect(0);
    assert_eq!(second.stderr.matches("bisecting cost").count(), 1, "{}", second.stderr);
    assert_eq!(steps(&project, &second.json()), [(1, 2, 20), (6, 7, 100)]);
    assert_eq!(second.json()["open"], serde_json::json!([]));
    assert_eq!(reported(&project), [(1, 2, 20), (6, 7, 100)]);
}

#[test]
fn a_machine_that_slows_while_a_sweep_refines_makes_no_step_and_costs_no_finding() {
    let script = r#"case $index in 0|6|12) ;; *) [ -e "$STATE/slow" ] || echo 1 > "$STATE/slow";; esac
        echo cost $((level * $(cat "$STATE/slow" 2>/dev/null || echo 0) / 2 + level))"#;
    let project = planted(&levels(&[(3, 1000), (10, 2000)]), script);
    let first = run(&project, "sweep --steps 3 --refine").expect(0);
    assert_eq!(steps(&project, &first.json()), [(2, 3, 100)]);
    assert_eq!(project.column("cost"), ["1000", "1000", "2000", "2000", "2000"]);
    assert_eq!(first.stderr.matches("confirming a change of cost").count(), 1, "{}", first.stderr);

    fs::write(project.path("state/slow"), "2").unwrap();
    let second = run(&project, "sweep --steps 3 --refine").expect(0);
    assert!(!second.stderr.contains("no longer hold") && !second.stderr.contains("bisecting"), "{}", second.stderr);
    assert_eq!(steps(&project, &second.json()), [(2, 3, 100)]);
}

#[test]
fn a_machine_that_slows_halfway_through_a_plain_sweep_hides_no_step_and_leaves_the_column_level() {
    let project = planted(&levels(&[(10, 1000), (10, 1200)]), "echo cost $((n < 28 ? level * 10 / 13 : level))");
    assert_eq!(steps(&project, &run(&project, "sweep --seed 1").expect(0).json()), [(9, 10, 20)]);
    let costs = Vec::from_iter(project.column("cost").iter().map(|cost| cost.parse::<f64>().unwrap()));
    let planted = levels(&[(10, 1000), (10, 1200)]);
    assert!(costs.iter().zip(planted).all(|(cost, level)| (cost / f64::from(level) - 1.0).abs() < 0.01), "{costs:?}");
}

#[test]
fn a_gap_that_fresh_runs_show_to_be_level_is_level_in_the_csv_and_gets_no_section_in_the_report() {
    let project = planted(&[1000; 9], "echo cost $((n < 9 && index == 8 ? 1300 : level))");
    run(&project, "sweep --steps 3").expect(0).says("confirming a change of cost");
    assert_eq!(project.column("cost"), ["1000"; 3]);
    let markdown = project.run("report --format markdown").expect(0).stdout;
    assert!(markdown.starts_with("## Changes in 3 rows\n\nNone."), "{markdown}");
}

#[test]
fn a_step_with_one_commit_on_a_side_is_no_spike() {
    for (pieces, step) in [([(1, 1000), (19, 1200)], (0, 1, 20)), ([(19, 1000), (1, 1200)], (18, 19, 20))] {
        let project = planted(&levels(&pieces), "echo cost $((level + (n < 60 ? n * 7 % 31 - 15 : 0)))");
        assert_eq!(steps(&project, &run(&project, "sweep --seed 1").expect(0).json()), [step]);
    }
}

#[test]
fn refining_reaches_the_steps_beside_ends_that_fail() {
    let script = "[ $index -ge 2 ] && [ $index -le 14 ] && echo cost $level";
    let project = planted(&levels(&[(3, 1000), (11, 1500), (3, 3000)]), script);
    run(&project, "sweep --steps 5").expect(0);
    let range = format!("since a commit between {:.9} and {:.9}", project.commits[12], project.commits[16]);
    project.run("report --format markdown").expect(0).says(&range);
    assert_eq!(
        steps(&project, &run(&project, "sweep --steps 5 --refine").expect(0).json()),
        [(2, 3, 50), (13, 14, 100)]
    );
    project.run("report --format markdown").expect(0).says(&format!("since {:.9}", project.commits[15]));
}

#[test]
fn refining_builds_nothing_where_the_level_stays() {
    let script = r#": > "$STATE/ran-$index"; echo cost $level"#;
    let project = planted(&levels(&[(10, 1000), (3, 2000)]), script);
    assert_eq!(steps(&project, &run(&project, "sweep --steps 4 --refine").expect(0).json()), [(9, 10, 100)]);
    assert!([1, 2, 3, 5, 6, 7].iter().all(|index| !project.path(&format!("state/ran-{index}")).exists()));
}

#[test]
fn the_last_lines_name_the_step_and_the_three_files() {
    let project = Project::shell(&[100.0, 100.0, 100.0, 150.0, 150.0, 150.0]);
    let said = project.run(&format!("sweep {SHELL}")).expect(0).stdout;
    let last = Vec::from_iter(said.lines().skip_while(|line| !line.contains(" is cost +50.0%, at ")));
    assert!(last[0].contains(&project.commits[3][..9]), "{said}");
    for (line, name) in last[1..].iter().zip(["results.csv", "report.xlsx", "report.html"]) {
        assert!(line.ends_with(name) && project.out().join(name).exists(), "{said}");
    }
    assert!(last[5].starts_with("next: open the page; `llamatrack explain "), "{said}");
    assert_eq!(project.column("cost")[2..4], ["100", "150"]);
}

#[test]
fn a_few_megabytes_that_no_one_asked_about_get_no_search() {
    let project =
        Project::llama(&["MEMORY_MB 1", "MEMORY_MB 1", "MEMORY_MB 1", "MEMORY_MB 6", "MEMORY_MB 6", "MEMORY_MB 6"]);
    let said = project.run("sweep --synth tiny").expect(0).stderr;
    assert!(!said.contains("confirming"), "{said}");
    project.run("sweep --synth tiny --metric memory").expect(0).says("confirming a change");
}
