use std::fs;
use std::process::Stdio;

use crate::bisect::SHELL;
use crate::project::*;
use crate::verdicts::assert_keeps_rows;

#[test]
#[ignore = "slow"]
fn a_sweep_killed_three_times_ends_like_one_left_alone_and_the_clone_is_untouched() {
    let project = Project::llama(&["", "ALSO usleep(20000)", BROKEN, "TOKEN_MS 11.0", "ALSO usleep(30000)", ""]);
    project.write(&[("ggml.h", "uncommitted"), ("staged", "x"), ("untracked", "y")]);
    project.git(&["add", "staged"]);
    let before = files(&project.repo());
    let line = "sweep --synth tiny --runs 5";
    for lines in [1, 6, 14] {
        let mut sweep = project.spawn(line);
        wait_until(|| project.journal_lines() >= lines);
        sweep.kill().unwrap();
        sweep.wait().unwrap();
        wait_until(|| project.processes().is_empty());
    }
    project.run(line).expect(0);
    let table = || ["commit", "status", "runs", "eval token time"].map(|name| project.column(name));
    let resumed = table();
    assert!(!project.git(&["--no-optional-locks", "status", "--porcelain"]).contains("llamatrack-results"));
    fs::remove_dir_all(project.out()).unwrap();
    assert!(files(&project.repo()) == before);
    project.run(line).expect(0);
    assert_eq!(resumed, table());
}

#[test]
fn two_writers_lose_nothing() {
    let project = Project::shell(&[1.0; 6]);
    let writers = ["a", "b"]
        .map(|name| project.command(&format!("sweep {SHELL} --runs 4 --cache-dir ../{name}")))
        .map(|mut writer| writer.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    // Each run that is made for a row is told of in a line such as `[3/24]`.
    let made = writers.map(|writer| {
        let told = String::from_utf8(writer.wait_with_output().unwrap().stderr).unwrap();
        told.lines().filter(|line| line.starts_with('[')).count() as u64
    });
    let stored: Vec<u64> = project.column("runs").iter().map(|runs| runs.parse().unwrap()).collect();
    assert!(stored.len() == 6 && stored.iter().all(|runs| *runs >= 4));
    assert_eq!(stored.iter().sum::<u64>(), made[0] + made[1]);
    assert!(!files(&project.out()).keys().any(|path| path.to_string_lossy().contains("edited")));
}

/// A command that runs `removal` in its third run.
fn deleting(project: &Project, removal: &str) -> String {
    let script =
        format!("cd '{}'; echo >> ../count; [ $(wc -l < ../count) != 3 ] || {removal}", project.repo().display());
    format!("--run-cmd {}", shlex::try_quote(&script).unwrap())
}

/// The `runs` column of what the journal on the disk holds.
fn runs_on_disk(project: &Project) -> Vec<String> {
    fs::rename(project.out(), project.path("kept")).unwrap();
    project.run("merge ../kept").expect(0);
    project.column("runs")
}

#[test]
fn a_results_folder_or_journal_that_is_deleted_under_a_sweep_comes_back_with_earlier_runs_too() {
    for removal in ["rm -r llamatrack-results", "rm -r llamatrack-results/journal", "rm llamatrack-results/journal/*"] {
        let project = Project::shell(&[1.0; 4]);
        project.run("sweep --run-cmd true --runs 2").expect(0);
        project.run(&format!("sweep --runs 2 {}", deleting(&project, removal))).expect(0).says("was deleted while");
        assert_eq!(project.column("runs"), ["2"; 8], "{removal}");
        assert_eq!(project.git(&["status", "--porcelain"]), "");
        assert_eq!(runs_on_disk(&project), ["2"; 8], "{removal}");
    }
}

#[test]
fn more_journal_files_than_may_be_open_at_once_all_come_back() {
    let project = Project::shell(&[1.0]);
    for number in 0..300 {
        let text = format!("{{\"llamatrack_journal\":1}}\n{{\"origin\":\"https://example.invalid/{number}\"}}\n");
        project.write(&[(&format!("llamatrack-results/journal/{number}.jsonl"), &text)]);
    }
    let before = files(&project.out().join("journal"));
    let sweep = format!("ulimit -n 200; \"$0\" sweep {}", deleting(&project, "rm -r llamatrack-results"));
    let mut shell = project.program("sh");
    Outcome::from(shell.args(["-c", &sweep, env!("CARGO_BIN_EXE_llamatrack")])).expect(0).says("was deleted while");
    let after = files(&project.out().join("journal"));
    assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));
}

#[test]
fn a_results_folder_that_cannot_be_made_again_is_not_called_safe() {
    let project = Project::shell(&[1.0; 4]);
    let removal = "{ rm -r llamatrack-results; touch llamatrack-results; }";
    let outcome = project.run(&format!("sweep {}", deleting(&project, removal))).expect(1).says("are lost");
    assert!(!outcome.stderr.contains("safe"), "{}", outcome.stderr);
}

#[test]
fn a_torn_last_line_is_skipped_and_its_run_made_again() {
    let project = Project::shell(&[1.0; 2]);
    project.run(&format!("sweep {SHELL}")).expect(0);
    let (path, bytes) = files(&project.out().join("journal")).pop_first().unwrap();
    let last_run = String::from_utf8_lossy(&bytes).rfind("{\"run\":").unwrap();
    fs::write(path, &bytes[..last_run + 30]).unwrap();
    let again = project.run(&format!("sweep {SHELL} --json")).expect(0).says("torn last line").json();
    assert_eq!(again["runs"], 2 + 1, "two rows are checked, and one run is made again");
    assert_eq!(project.column("runs"), ["3", "3"]);
}

#[test]
fn an_edited_csv_is_moved_aside_and_a_deleted_one_comes_back() {
    let project = Project::shell(&[1.0]);
    let csv = project.out().join("results.csv");
    project.run("sweep --run-cmd true").expect(0);
    let original = fs::read(&csv).unwrap();
    fs::write(&csv, "my notes").unwrap();
    project.run("sweep --run-cmd true").expect(0).says("had been edited");
    assert!(files(&project.out()).values().any(|bytes| bytes == b"my notes"));
    fs::remove_file(&csv).unwrap();
    project.run("sweep --run-cmd true").expect(0);
    assert_eq!(fs::read(&csv).unwrap(), original);
}

#[test]
fn a_journal_of_a_later_format_is_refused() {
    let project = Project::shell(&[1.0]);
    project.write(&[("llamatrack-results/journal/a.jsonl", "{\"llamatrack_journal\":999}\n")]);
    project.run("sweep --run-cmd true").expect(1).says("format 999").says("upgrade llamatrack");
}

#[test]
fn the_run_that_finds_the_disk_full_is_still_stored() {
    let project = Project::shell(&[1.0]);
    fs::create_dir(project.path("small")).unwrap();
    let in_own_mounts = |script: &str| {
        let script = format!("mount -t tmpfs -o size=1m tmpfs ../small && export SMALL=$PWD/../small && {script}");
        let mut unshare = project.program("sh");
        Outcome::from(unshare.args([
            "-c",
            r#"unshare --map-root-user --mount sh -c "$0" "$1""#,
            &script,
            env!("CARGO_BIN_EXE_llamatrack"),
        ]))
    };
    if in_own_mounts("true").code != 0 {
        return skip("this machine does not let us mount a small disk");
    }
    // A long command makes each line of the journal need a new block.
    let sweep = format!(
        r#""$0" sweep --out ../small/out --json --regex 'cost=(1)' --run-cmd 'test -e "$SMALL/../ran" || {{ touch "$SMALL/../ran"; cat /dev/zero > "$SMALL/hog" 2>&-; }}; echo 1; : {}'"#,
        "x".repeat(5000)
    );
    let outcome =
        in_own_mounts(&format!("! {sweep} && rm ../small/hog && {sweep}")).expect(0).says("every run so far is stored");
    assert_eq!((&outcome.json()["runs"], &outcome.json()["rows"][0]["runs"]), (&(1 + 2).into(), &3.into()));
}

#[test]
fn a_results_folder_of_format_2_opens_whole() {
    let project = Project::empty();
    let outcome = project.run(&format!("merge '{}'", fixture("results-v2").display())).expect(0);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    assert_keeps_rows(&project, "results-v2/results.csv", "");

    // Its second sweep ran on a machine that had become twice as slow, which only its references show.
    let json = project.run("report --json").expect(0).json();
    let steps = json["change_points"].as_array().unwrap().iter().filter(|step| step["metric"] == "cost");
    let steps: Vec<_> = steps.map(|step| (step["subject"].as_str().unwrap(), step["bisected"] == true)).collect();
    assert_eq!(steps, [("step 3", true)]);
}

#[test]
fn a_results_folder_of_format_1_opens_whole() {
    let project = Project::shell(&[1.0]);
    Outcome::from(project.program("cp").arg("-R").arg(fixture("results-v1")).arg(project.out())).expect(0);
    fs::remove_file(project.out().join("results.csv")).unwrap();
    let outcome = project.run("sweep --run-cmd true --runs 1").expect(0);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    project.run("merge llamatrack-results").expect(0).says("shard 1/2");
    project.run("report --format pivot").expect(0).says("demo-suite,score,points,");
    assert_keeps_rows(&project, "results-v1/results.csv", "demo");
}

#[test]
fn a_prebuilt_program_that_is_deleted_under_a_command_is_not_recorded_as_failing() {
    let project = Project::empty();
    for name in ["b1", "b2"] {
        project.write(&[(&format!("releases/{name}/main"), "#!/bin/sh\nrm -r \"$RELEASES\"\nexit 1\n")]);
        Outcome::from(project.program("chmod").arg("+x").arg(format!("releases/{name}/main"))).expect(0);
    }
    let mut sweep = project.command("sweep --binaries releases --synth tiny");
    Outcome::from(sweep.env("RELEASES", project.repo().join("releases")))
        .expect(1)
        .says("was deleted while it was measured");
    assert!(!project.out().join("results.csv").exists());
}
