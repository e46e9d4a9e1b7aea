use serde_json::json;

use crate::project::*;

/// The cost is in the commit, and the machine's speed in the environment.
const MEASURE: &str =
    "--runs 2 --run-cmd 'sh run.sh | awk \"{ print \\$1, \\$2 * ${SLOWNESS:-1} }\"' --regex 'cost=cost (\\S+)'";

fn steps(project: &Project) -> Vec<(usize, f64)> {
    let report = project.run("report --json").expect(0).json();
    let of_cost = report["change_points"].as_array().unwrap().iter().filter(|change| change["metric"] == "cost");
    of_cost
        .map(|change| {
            (project.index_of(change["commit"].as_str().unwrap()), (change["change"].as_f64().unwrap() * 100.0).round())
        })
        .collect()
}

pub fn own_rows(project: &Project) -> Vec<[String; 4]> {
    project.rows().iter().map(|row| ["commit", "status", "runs", "cost"].map(|column| row[column].clone())).collect()
}

#[test]
fn a_slow_shard_makes_no_step_and_a_step_on_its_border_still_shows() {
    let project = Project::shell(&[&[100.0; 16][..], &[115.0; 8]].concat());
    for (index, slowness) in ["1", "1.3", "1"].into_iter().enumerate() {
        Outcome::from(
            project.command(&format!("sweep {MEASURE} --shard {index}/3 --out ../{index}")).env("SLOWNESS", slowness),
        )
        .expect(0);
    }
    project.run("merge ../0 ../2").expect(0).says("missing or unfinished").says("shard 1/3");
    assert_eq!(project.run("merge ../0 ../1 ../2 --json").expect(0).json()["missing_shards"], json!([]));
    let merged = files(&project.out());
    project.run("merge ../1 ../0 llamatrack-results").expect(0).says("0 runs added");
    assert!(
        files(&project.out()).iter().all(|(path, bytes)| path.ends_with(".results.digests") || merged[path] == *bytes)
    );

    assert_eq!(
        own_rows(&project).iter().map(|row| row[3].as_str()).collect::<Vec<_>>(),
        [["100"; 8], ["100"; 8], ["115"; 8]].concat()
    );
    assert_eq!(steps(&project), [(16, 15.0)]);
    project.run("merge .git").expect(1).says("no results folder");
    project.run("sweep --shard 3/3").expect(2);
}

#[test]
#[ignore = "slow"]
fn each_night_measures_the_new_commits_and_its_anchors_and_exports_the_newest() {
    let mut project = Project::shell(&[100.0; 8]);
    let night = |project: &Project, slowness: &str| {
        let line = format!("sweep {MEASURE} --since-last --from @0 --json");
        Outcome::from(project.command(&line).env("SLOWNESS", slowness)).expect(0).json()["runs"].clone()
    };
    assert_eq!([night(&project, "1"), night(&project, "1")], [16, 0]);
    for cost in [100, 120] {
        (0..7).for_each(|index| project.commit("change", &[("run.sh", &format!("echo cost {cost} # new {index}"))]));
        night(&project, "1.5");
    }
    assert_eq!(steps(&project), [(15, 20.0)]);

    let bencher = project.run("report --format bencher").expect(0).json();
    assert_eq!(
        bencher["custom"]["cost"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["value", "lower_value", "upper_value"]
    );
    assert!((bencher["custom"]["cost"]["value"].as_f64().unwrap() - 120.0).abs() < 1e-6);
    let entries = project.run("report --format github-benchmark").expect(0).json();
    assert_eq!(entries.as_array().unwrap().len(), 4);
    for entry in entries.as_array().unwrap() {
        assert!(
            entry["value"].is_number()
                && ["name", "unit", "range", "extra"]
                    .iter()
                    .all(|key| entry[key].as_str().is_some_and(|text| !text.is_empty()))
        );
    }
}

#[test]
fn the_slurm_script_pins_the_range_and_keeps_the_users_words_as_words() {
    let project = Project::shell(&[1.0; 4]);
    let script = project
        .run("sweep --slurm 2 --sbatch --partition=gpu --run-cmd 'echo \"$1\" >&2' --dry-run -- '$(no); way'")
        .expect(0)
        .stdout;
    for part in ["--array=0-1", "#SBATCH --exclusive", "#SBATCH --partition=gpu", &project.commits[3]] {
        assert!(script.contains(part), "{part} in {script}");
    }
    assert!(!project.out().exists());
    Outcome::from(project.program("sh").args(["-c", &script]).env("SLURM_ARRAY_TASK_ID", "1")).expect(0);
    assert!(files(&project.out()).values().any(|bytes| String::from_utf8_lossy(bytes).contains("stderr\n$(no); way")));
}
