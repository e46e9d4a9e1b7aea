use std::fs;
use std::process::Stdio;

use crate::project::*;

fn kilobytes(project: &Project) -> Vec<f64> {
    project.column("max memory rss (KB)").iter().map(|cell| cell.parse().unwrap()).collect()
}

/// The peak memory so far of a running process. That of `wait4` would start at the peak of all the tests.
fn peak_kilobytes(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}

#[test]
#[ignore = "slow"]
fn a_flood_a_fork_and_a_hang_neither_stop_the_sweep_nor_outlive_it() {
    let flood = "ALSO static char bytes[65536]; memset(bytes, 255, sizeof bytes); for (;;) { write(1, bytes, sizeof bytes); write(2, bytes, sizeof bytes); }";
    let daemon = "ALSO if (!fork()) { setsid(); if (!fork()) pause(); return 0; }";
    let project = Project::llama(&[flood, "ALSO if (!fork()) pause()", daemon, "ALSO fork(); fork(); pause()", ""]);
    let mut sweep = project.command("sweep --synth tiny --runs 1 --timeout 2");
    let mut sweep = sweep.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak = None;
    wait_until(|| {
        peak = peak_kilobytes(sweep.id()).or(peak);
        sweep.try_wait().unwrap().is_some()
    });
    assert_eq!(project.column("status"), ["timeout", "ok", "ok", "timeout", "ok"]);
    assert!(peak.unwrap() * 1024 < 100_000_000, "{peak:?} KB");
    assert_eq!(project.processes(), [""; 0]);
    assert!(project.logs().len() < 3 << 20);
}

#[test]
fn ctrl_c_and_kill_9_both_take_the_job_with_them() {
    for (signal, code) in [("-INT", Some(130)), ("-KILL", None)] {
        let project = Project::llama(&["ALSO fork(); pause()"]);
        let mut sweep = project.spawn("sweep --synth tiny");
        wait_until(|| project.processes().iter().filter(|line| line.contains("/main -m")).count() == 3);
        kill(signal, sweep.id());
        assert_eq!(sweep.wait().unwrap().code(), code);
        wait_until(|| project.processes().is_empty());
        assert_eq!(project.journal_lines(), 1, "a run that was cut off is no result");
    }
}

#[test]
#[ignore = "slow"]
fn a_kill_that_reaches_the_job_first_is_not_the_commits_failure() {
    let waits_once = r#"[ -e "$TRAP" ] || { echo $$ > "$TRAP"; exec sleep 99; }; echo cost 7"#;
    let regex = r"--regex 'cost=cost (\S+)'";
    // In a pipe, its death leaves an exit code of 0, and no figure or no program.
    let commands = [
        format!("--build-cmd 'sh run.sh' --run-cmd 'sh run.sh' {regex}"),
        format!("--run-cmd 'sh run.sh' {regex}"),
        format!("--run-cmd 'sh run.sh | cat' {regex}"),
        "--build-cmd '(sh run.sh && make) | cat' --synth tiny".to_owned(),
    ];
    for (commands, signal) in commands.iter().flat_map(|commands| [(commands, "TERM"), (commands, "KILL")]) {
        let mut project = Project::llama(&[]);
        project.write(&[("run.sh", waits_once)]);
        project.turn("");
        let trap = project.path("trap");
        let mut sweep = project.command(&format!("sweep --runs 2 {commands}"));
        let mut first = sweep.env("TRAP", &trap).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until(|| fs::read_to_string(&trap).is_ok_and(|pid| pid.ends_with('\n')));
        let kill = format!("kill -{signal} $(cat ../trap); sleep 0.1; kill -{signal} {}", first.id());
        Outcome::from(project.program("sh").args(["-c", &kill])).expect(0);
        first.wait().unwrap();
        Outcome::from(&mut sweep).expect(0);
        let row = ["status", "runs", "note"].map(|column| project.column(column).concat());
        assert_eq!(row, ["ok", "2", ""], "{signal} with {commands}");
    }
}

#[test]
fn peak_memory_is_the_programs_own_and_catches_a_spike() {
    let project = Project::llama(&["", "MEMORY_MB 40"]);
    project.run("sweep --synth tiny --runs 1").expect(0);
    let peaks = kilobytes(&project);
    assert!(peaks[0] < 8000.0 && (40_960.0..48_000.0).contains(&peaks[1]), "{peaks:?}");
}

#[test]
fn the_memory_of_a_tree_of_processes_is_added_up() {
    let hold = "ALSO int child = fork(); volatile char *m = malloc(30 << 20); for (int i = 0; i < 30 << 20; i += 4096) m[i] = 1; sleep(3); if (!child) return 0";
    let project = Project::llama(&[hold]);
    project.run("sweep --synth tiny --runs 1").expect(0);
    assert!((61_440.0..70_000.0).contains(&kilobytes(&project)[0]), "{:?}", kilobytes(&project));
}

/// Starts a sweep, and suspends it for `seconds` once its job has made the file `$BEGAN`.
fn sweep_with_a_pause(project: &Project, commands: &str, seconds: f64) {
    let mut sweep = project.command(&format!(r"sweep --runs 1 {commands} --regex 'cost=cost (\S+)'"));
    sweep.env("BEGAN", project.path("began")).env("RESUMED", project.path("resumed"));
    let mut sweep = sweep.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| project.path("began").exists());
    let pause = format!("kill -STOP {0}; sleep {seconds}; kill -CONT {0}; sleep 0.2; touch ../resumed", sweep.id());
    Outcome::from(project.program("sh").args(["-c", &pause])).expect(0);
    assert!(sweep.wait().unwrap().success());
}

const AWAITS_RESUMING: &str = r#"touch "$BEGAN"; until [ -e "$RESUMED" ]; do sleep 0.05; done"#;

#[test]
fn a_run_during_which_llamatrack_was_suspended_is_made_again() {
    let project = Project::shell(&[1.0]);
    let run = format!(r#"[ -e "$BEGAN" ] && echo cost 1 && exit; {AWAITS_RESUMING}; echo cost 99"#);
    sweep_with_a_pause(&project, &format!("--run-cmd '{run}'"), 0.1);
    assert_eq!([project.column("cost"), project.column("runs")], [["1"], ["1"]]);
}

#[test]
fn a_pause_does_not_count_towards_a_builds_limit() {
    let project = Project::shell(&[1.0]);
    let commands = format!("--build-timeout 4 --build-cmd '{AWAITS_RESUMING}' --run-cmd 'sh run.sh'");
    sweep_with_a_pause(&project, &commands, 4.1);
    assert_eq!(project.column("status"), ["ok"]);
}

#[test]
#[ignore = "slow"]
fn a_job_that_cannot_be_killed_ends_the_command_and_is_named() {
    let become_another = "setpriv --reuid=65534";
    let project = Project::shell(&[1.0, 1.0]);
    if Outcome::from(project.program("sh").args(["-c", &format!("{become_another} true")])).code != 0 {
        return skip("this user cannot become another");
    }
    // It is the job itself that changes its user, or else a child that outlives it.
    for (start, limit, code) in [("exec", 1, 1), ("", 1, 1), ("exec", 99, 130)] {
        for operation in ["sweep", "bisect @0 @1"] {
            let script = format!(r#"sh -c 'echo $$ > "$PID"; exec {become_another} sleep 60'"#);
            fs::write(project.path("wrapper"), format!("{start} {script}; true")).unwrap();
            fs::write(project.path("pid"), "").unwrap();
            let wrap = format!("--wrap 'sh \"{}\"'", project.path("wrapper").display());
            let own = project.command(&format!("{operation} --run-cmd true --timeout {limit} {wrap}"));
            // Without this right, root is to another's processes as any user is to those of `sudo`.
            let mut command = project.program("setpriv");
            command.args(["--bounding-set=-kill", "--inh-caps=-kill"]).arg(own.get_program()).args(own.get_args());
            let command = command.env("PID", project.path("pid")).stdout(Stdio::null()).stderr(Stdio::piped());
            let command = command.spawn().unwrap();
            let pid = || fs::read_to_string(project.path("pid")).unwrap().trim().to_owned();
            wait_until(|| fs::read_to_string(format!("/proc/{}/comm", pid())).is_ok_and(|name| name == "sleep\n"));
            if code == 130 {
                kill("-INT", command.id());
            }
            let ended = command.wait_with_output().unwrap();
            kill("-TERM", pid());
            let said = String::from_utf8_lossy(&ended.stderr);
            assert!(said.contains(&format!("sleep (pid {})", pid())), "{operation}: {said}");
            assert_eq!(ended.status.code(), Some(code), "{operation}: {said}");
        }
    }
}

#[test]
fn a_second_command_on_the_same_cache_gets_its_turn_while_the_first_still_runs() {
    let project = Project::shell(&[1.0]);
    let sweep = |name: &str, runs: usize| {
        let script = format!(r#"printf {name} >> "$ORDER"; sleep 0.1"#);
        let mut command = project.command(&format!("sweep --run-cmd '{script}' --runs {runs} --out ../{name}"));
        command.env("ORDER", project.path("order")).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut first = sweep("a", 300);
    wait_until(|| project.path("order").exists());
    assert!(sweep("b", 8).wait_with_output().unwrap().status.success());
    first.kill().unwrap();
    first.wait().unwrap();
    let order = fs::read_to_string(project.path("order")).unwrap();
    let longest_wait = order.trim_matches('a').split('b').map(str::len).max();
    assert!(order.matches('a').count() < 300 && longest_wait < Some(10), "{order}");
}
