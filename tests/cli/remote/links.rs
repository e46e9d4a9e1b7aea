//! Links that break, commands that die, and two commands at once.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use super::garage::*;
use crate::project::*;
use crate::server::{FEW, servers};

/// Every run in the journal.
fn runs(project: &Project) -> Vec<Value> {
    let text = String::from_utf8(files(&project.out().join("journal")).into_values().flatten().collect()).unwrap();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|line| line.get("run").cloned()).collect()
}

#[test]
#[ignore = "slow"]
fn twenty_cuts_of_the_link_change_neither_a_verdict_nor_a_run() {
    let Some(garage) = Garage::boot("debian") else { return };
    let (quick, slow) = ("ALSO usleep(200000)", "TOKEN_MS 15.0 ; ALSO usleep(200000)");
    let project = Project::llama(&[quick, quick, quick, quick, quick, slow, slow, slow]);
    let (mut random, mut cuts) = (fastrand::Rng::with_seed(1), 0);
    let outcome = std::thread::scope(|scope| {
        let bisect = scope.spawn(|| garage.run(&project, "bisect --good @0 --json --synth tiny --metric token_ms"));
        wait_until(|| !garage.kept().is_empty() || bisect.is_finished());
        while cuts < 20 && !bisect.is_finished() {
            let before = project.journal_lines();
            std::thread::sleep(Duration::from_millis(random.u64(0..400)));
            cuts += usize::from(garage.signal_links("-KILL"));
            // A link that never holds for a whole run is given up.
            wait_until(|| cuts % 4 != 0 || project.journal_lines() > before || bisect.is_finished());
        }
        bisect.join().unwrap()
    });
    assert_eq!((culprit_in(&project, outcome.says("the link to garage broke")), cuts), (5, 20));
    let is_true = |run: &Value| {
        let (token_ms, wall_s) = (&run["metrics"]["token_ms"], run["metrics"]["wall_s"].as_f64());
        run["status"] == "ok" && (token_ms == 10.0 || token_ms == 15.0) && wall_s >= Some(0.2)
    };
    let made = runs(&project);
    assert!(made.len() >= 10 && made.iter().all(is_true), "{made:?}");
    wait_until(|| garage.processes().is_empty());
}

#[test]
#[ignore = "slow"]
fn a_link_that_falls_silent_is_replaced_and_its_run_is_ended() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = Project::shell(&[1.0]);
    let mut sweep = garage.command(&project, "sweep --runs 1 --run-cmd '! mkdir /data/first || sleep 999'");
    sweep.env("LLAMATRACK_SSH", format!("{} -o ServerAliveInterval=1", garage.ssh()));
    std::thread::scope(|scope| {
        let sweep = scope.spawn(|| Outcome::from(&mut sweep));
        wait_until(|| garage.path("data/first").exists());
        assert!(garage.signal_links("-STOP"));
        sweep.join().unwrap().expect(0).says("the link to garage broke");
    });
    assert_eq!(project.column("status"), ["ok"]);
    assert!(!garage.processes().iter().any(|line| line.contains("sleep 999")));
}

#[test]
#[ignore = "slow"]
fn requests_that_are_cut_off_are_no_fault_of_the_server() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = servers(&["TTFT_MS 500"]);
    std::thread::scope(|scope| {
        let sweep = scope.spawn(|| garage.run(&project, &format!("sweep {FEW} --runs 1")));
        wait_until(|| garage.processes().iter().any(|line| line.contains("--port")));
        std::thread::sleep(Duration::from_millis(600));
        assert!(garage.signal_links("-KILL"));
        sweep.join().unwrap().expect(0).says("the link to garage broke");
    });
    assert_eq!([project.column("status"), project.column("error_rate")], [["ok"], ["0"]]);
}

#[test]
#[ignore = "slow"]
fn ctrl_c_and_kill_9_here_leave_nothing_there() {
    let project = Project::llama(&["ALSO if (!fork()) setsid(); pause()"]);
    for (kind, signal) in [("debian", "-INT"), ("debian", "-KILL"), ("android", "-KILL")] {
        let Some(garage) = Garage::boot(kind) else { return };
        let mut sweep = garage.command(&project, "sweep --synth tiny").stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| garage.processes().iter().filter(|line| line.contains("/main -m")).count() == 2);
        kill(signal, sweep.id());
        sweep.wait().unwrap();
        wait_until(|| garage.processes().is_empty());
        assert_eq!(runs(&project), [] as [Value; 0]);
    }
}

#[test]
#[ignore = "slow"]
fn two_llamatracks_take_turns_on_one_target() {
    let Some(garage) = Garage::boot("debian") else { return };
    let line = "sweep --runs 2 --run-cmd 'echo in >>/data/log; sleep 0.3; echo out >>/data/log'";
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| garage.run(&Project::shell(&[1.0, 2.0]), line).expect(0));
        }
    });
    let log = fs::read_to_string(garage.path("data/log")).unwrap();
    assert!(log.len() >= 8 * "in\nout\n".len() && log.replace("in\nout\n", "").is_empty(), "{log}");
}

#[test]
fn a_target_that_does_not_answer_is_named_with_what_ssh_said() {
    let project = Project::shell(&[1.0]);
    let mut sweep = project.command("sweep --on ssh://garage --run-cmd true");
    sweep.env("LLAMATRACK_SSH", "sh -c 'echo Host key verification failed. >&2; exit 255'");
    Outcome::from(&mut sweep).says("cannot reach ssh://garage: Host key verification failed.");
    project.run("sweep --on garage").expect(2).says("ssh://[USER@]HOST[:PORT]");
}

#[test]
#[ignore = "slow"]
fn a_time_limit_ends_a_process_that_has_left_its_group_and_cleared_its_variables() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = Project::shell(&[1.0]);
    garage.run(&project, "sweep --runs 1 --timeout 1 --run-cmd 'env -i timeout 998 sleep 999; true'");
    assert_eq!(project.column("status"), ["timeout"]);
    assert!(!garage.processes().iter().any(|line| line.contains("sleep 999")));
}

#[test]
#[ignore = "slow"]
fn a_command_that_falls_silent_amid_a_file_does_not_keep_the_target() {
    let stalls_once = r#"mkdir /data/stalled 2>/dev/null && exec /bin/sleep 999; exec /bin/head "$@""#;
    // The first session's clock stands until then, and races afterwards.
    let sleep = "mkdir /data/first && echo $PPID >/data/first/pid\n\
                 [ $PPID = $(cat /data/first/pid) ] || exec /bin/sleep $1\n\
                 until /bin/sleep 0.2 && [ -e /data/stalled ]; do :; done";
    let Some(garage) = Garage::with_tools(&[("head", stalls_once), ("sleep", sleep)]) else { return };
    let projects = [Project::shell(&[1.0]), Project::shell(&[1.0])];
    let start = |project| {
        let mut sweep = garage.command(project, "sweep --runs 1 --run-cmd true");
        sweep.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    let mut silent = start(&projects[0]);
    wait_until(|| garage.path("data/stalled").exists());
    silent.kill().and_then(|()| silent.wait()).unwrap();
    let mut next = start(&projects[1]);
    wait_until(|| next.try_wait().unwrap().is_some());
    assert_eq!(projects[1].column("status"), ["ok"]);
}
