use std::fs;

use crate::project::*;

const MATRIX: &str = r#"
runs = 2
build-cmd = "echo built >> \"$BUILDS\""

[workload.train]
run-cmd = "sh run.sh {batch} {cards} {size}"
regex = { cost = 'cost (\S+)' }
matrix = { batch = [32, 8], cards = [1, 2], size = [1, 3] }
"#;

/// From commit `slow` on, one cell costs half as much again.
fn suite(commits: usize, slow: usize) -> Project {
    let mut project = Project::empty();
    project.write(&[("llamatrack.toml", MATRIX)]);
    for index in 0..commits {
        let factor = if index >= slow { 15 } else { 10 };
        let script = format!("f=10; [ \"$*\" = '8 2 3' ] && f={factor}; echo cost $(($1 * $2 * $3 * f + {index}))");
        project.commit("change", &[("run.sh", &script)]);
    }
    project
}

fn run(project: &Project, line: &str) -> Outcome {
    Outcome::from(
        project
            .command(line)
            .env("BUILDS", project.path("builds"))
            .env("GITHUB_STEP_SUMMARY", project.path("summary.md")),
    )
}

#[test]
fn an_axis_that_nothing_uses_gets_a_warning() {
    let project = suite(1, 9);
    assert!(!run(&project, "sweep --dry-run").expect(0).stderr.contains("warning"));
    project.write(&[("llamatrack.toml", &MATRIX.replace(" {cards}", ""))]);
    run(&project, "sweep --dry-run")
        .expect(0)
        .says("train[batch=32,cards=1,size=1] and train[batch=32,cards=2,size=1] measure the same thing");
}

#[test]
#[ignore = "slow"]
fn a_matrix_shares_its_builds_resumes_after_a_kill_and_pivots() {
    let project = suite(5, 9);
    let mut first = project
        .command("sweep")
        .env("BUILDS", project.path("builds"))
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until(|| project.journal_lines() > 45);
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(run(&project, "sweep --json").expect(0).json()["stored_runs"]["count"].as_u64().unwrap() > 40);
    assert_eq!(
        fs::read_to_string(project.path("builds")).unwrap().lines().count(),
        5 + 1,
        "one cached build is tested"
    );
    assert_eq!(project.column("runs"), ["2"; 40]);

    let pivot = project.run("report --format pivot --columns batch,cards").expect(0).stdout;
    let lines: Vec<&str> = pivot.lines().collect();
    assert!(lines[0].starts_with("commit,workload,metric,unit,batch=8 cards=1 run 1,batch=8 cards=1 run 2,batch=8 cards=1 mean,batch=8 cards=2 run 1"));
    let expected =
        format!("{:.9},train[size=3],cost,,244,244,244,484,484,484,964,964,964,1924,1924,1924", project.commits[4]);
    assert!(lines.contains(&expected.as_str()) && lines.len() == 1 + 5 * 2 * 4, "{pivot}");
    project.run("report --format pivot --columns bach").expect(1).says("did you mean `batch`");
    project.run("report --format markdown").expect(0).says("## Pivot");
    project.run("report --output p.html").expect(0);
    assert!(fs::read_to_string(project.repo().join("p.html")).unwrap().contains("batch=32 cards=2 size=3 mean"));
    project.run("report --output p.xlsx").expect(0);
    Outcome::from(project.program("unzip").args(["-p", "p.xlsx", "xl/workbook.xml"])).says("Pivot");
}

#[test]
#[ignore = "slow"]
fn one_slow_cell_fails_the_check_and_is_bisected() {
    let (project, cell) = (suite(6, 3), "train[batch=8,cards=2,size=3]");
    let checked = run(&project, "check --baseline @2 --json").expect(1).json();
    let regressed = checked["cells"].as_array().unwrap().iter().filter(|each| each["verdict"] == "regressed");
    assert!(checked["workload"] == cell && regressed.map(|each| &each["workload"]).eq([cell]), "{checked}");
    let summary = fs::read_to_string(project.path("summary.md")).unwrap();
    assert!(summary.contains("### llamatrack: regressed") && summary.contains("| worse |"), "{summary}");
    run(&project, "check --baseline @2 --workload train --run-cmd 'sh run.sh {batch} 2 3'").expect(1);
    run(&project, "check --baseline @3").expect(0).says("in any of 8 cells");
    run(&project, "compare @3 @2").expect(0).says(&format!("is better than {:.9} in {cell}", project.commits[3]));
    run(&project, "check --baseline @2 --workload 'train[batch=32*'").expect(0).says("in any of 4 cells");

    let found = run(&project, "bisect --good @0 --min-effect 10 --json").expect(0).json();
    assert_eq!(
        (&found["workload"], &found["culprits"][0]["commits"][0]),
        (&cell.into(), &project.commits[3].as_str().into())
    );
    let others = found["culprits"][0]["other_cells"].as_array().unwrap();
    assert!(
        others.len() == 7 && others.iter().all(|other| other["change"].as_f64().unwrap().abs() < 0.02),
        "{others:?}"
    );
    run(&project, "bisect --good @3").expect(3).says("all 8 cells");
}

#[test]
fn a_suite_runs_on_the_working_tree_and_on_a_plain_folder() {
    let project = suite(1, 9);
    project.write(&[("run.sh", "echo cost 7")]);
    run(&project, "sweep --worktree --workload '*size=1]'")
        .expect(0)
        .says("train[batch=8,cards=2,size=1]   cost 7.000");
    assert!(project.column("cost") == ["7"; 4] && project.column("commit")[0].starts_with("worktree-"));

    [project.repo().join(".git"), project.out()].iter().for_each(|folder| fs::remove_dir_all(folder).unwrap());
    assert_eq!(run(&project, "sweep --json").expect(0).json()["builds"], 1);
    project.write(&[("run.sh", "echo cost 9")]);
    run(&project, "sweep --runs 1").expect(0);
    assert_eq!(project.column("cost"), [["7"; 8], ["9"; 8]].concat());
    run(&project, "sweep --from v1").expect(1).says("not a git repository");
}

#[test]
fn the_training_example_reads_its_log() {
    let mut project = Project::empty();
    let log = "for ms in 9e4 9e4 9e4 9e4 9e4 1.5E+03 500; do echo \"iteration | elapsed time per iteration (ms): $ms | loss: 1\"; done";
    project.write(&[("bin/torchrun", &format!("#!/bin/sh\necho \"$@\"\n{log}"))]);
    Outcome::from(project.program("chmod").args(["+x", "bin/torchrun"])).expect(0);
    project.commit("start", &[("llamatrack.toml", include_str!("../../examples/training.toml"))]);
    project.run("sweep --runs 1 --env PATH=bin:/bin --env LD_LIBRARY_PATH=").expect(0);
    assert_eq!(project.column("iter_ms"), ["1000"; 8]);
    assert!(
        project.logs().contains("--num-layers 24 --hidden-size 1024 --num-attention-heads 16 --micro-batch-size 4")
    );
}
