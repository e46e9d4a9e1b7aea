//! Sweeps on a real Slurm with three nodes, which `scripts/with-slurm.sh` starts.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::project::*;
use crate::shards::own_rows;

/// Each is its own, and no step is large enough to be searched.
const COSTS: [f64; 6] = [1001.0, 1002.0, 1003.0, 1004.0, 1005.0, 1006.0];

/// Each test needs all the nodes.
fn cluster(project: &Project) -> Option<MutexGuard<'static, ()>> {
    static CLUSTER: Mutex<()> = Mutex::new(());
    if std::env::var_os("LLAMATRACK_TEST_SLURM").is_none() {
        skip("there is no Slurm; run the tests under scripts/with-slurm.sh");
        return None;
    }
    let held = CLUSTER.lock().unwrap_or_else(PoisonError::into_inner);
    wait_until(|| Outcome::from(project.program("sinfo").args(["--noheader", "--format=%D %T"])).stdout == "3 idle\n");
    Some(held)
}

/// The hosts that made any run.
fn hosts(project: &Project) -> BTreeSet<String> {
    let journal = String::from_utf8(files(&project.out().join("journal")).into_values().flatten().collect()).unwrap();
    let lines = journal.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    lines.filter_map(|line| Some(line["run"]["setup"]["machine"]["host"].as_str()?.to_owned())).collect()
}

/// The first task hangs in its first run of the second commit, and leaves what `words` stand for in the file `$TRAP`.
fn sweep_with_trap(words: &str) -> String {
    let is_due = r##"[ "$SLURM_ARRAY_TASK_ID" = 0 ] && grep -q "# 1" run.sh && [ -e "$TRAP" ] && [ ! -s "$TRAP" ]"##;
    format!(
        r#"sweep --runs 2 --run-cmd 'if {is_due}; then echo {words} > "$TRAP"; sleep 999; fi; sh run.sh' --regex 'cost=cost (\S+)'"#
    )
}

/// What was left in the trap.
fn await_trap(project: &Project) -> String {
    let left = || fs::read_to_string(project.path("trap")).unwrap();
    wait_until(|| left().ends_with('\n'));
    left().trim().to_owned()
}

#[test]
#[ignore = "slow"]
fn a_sweep_on_slurm_survives_a_killed_task_and_a_logout() {
    let project = Project::shell(&COSTS);
    let Some(_cluster) = cluster(&project) else { return };
    let line = sweep_with_trap("${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID");
    project.run(&line).expect(0);
    let local = own_rows(&project);
    fs::remove_dir_all(project.out()).unwrap();

    let trap = project.path("trap");
    fs::write(&trap, "").unwrap();
    let sweep = || {
        let mut command = project.command(&format!("{line} --slurm 3 --sbatch --time=5"));
        // With these, squeue would hide every task, and each would be submitted again.
        command.env("TRAP", &trap).env("SQUEUE_PARTITION", "another").env("SQUEUE_STATES", "FAILED");
        command
    };
    let mut first = sweep().spawn().unwrap();
    let task = await_trap(&project);
    first.kill().and_then(|()| first.wait()).unwrap();
    Outcome::from(project.program("scancel").args(["--signal=KILL", "--full", &task])).expect(0);
    Outcome::from(&mut sweep()).expect(0).says("submitted shards 0 as job").says("6 rows: 6 ok");
    assert_eq!(own_rows(&project), local);
    project.run(&format!("{line} --slurm 2 --sbatch --partition=none")).expect(1).says("invalid partition");
}

#[test]
#[ignore = "slow"]
fn a_sweep_on_slurm_survives_the_loss_of_a_node() {
    let project = Project::shell(&COSTS);
    let Some(_cluster) = cluster(&project) else { return };
    fs::write(project.path("trap"), "").unwrap();
    let mut sweep = project.command(&format!("{} --slurm 3", sweep_with_trap("$SLURMD_NODENAME")));
    let mut sweep = sweep.env("TRAP", project.path("trap")).stdout(Stdio::null()).spawn().unwrap();
    let lost = await_trap(&project);
    let shell = |script: String| Outcome::from(project.program("sh").args(["-c", &script])).expect(0).stdout;
    shell(format!("ip link set {lost} down && ip netns pids {lost} | xargs kill -KILL"));

    wait_until(|| sweep.try_wait().unwrap().is_some());
    let state = shell(format!("sinfo --noheader --format=%T --nodes={lost}"));
    let start =
        format!("nsenter --net=/run/netns/{lost} unshare --uts sh -c 'hostname {lost} && slurmd' >/dev/null 2>&1");
    shell(format!("ip link set {lost} up && {start} && scontrol update nodename={lost} state=resume"));

    assert!(sweep.wait().unwrap().success() && state.starts_with("down"), "{state}");
    assert_eq!(project.column("cost"), COSTS.map(|cost| cost.to_string()));
    assert_eq!(BTreeSet::from_iter(project.column("machine")).len(), 1);
    assert!(hosts(&project).len() > 1);
}

#[test]
#[ignore = "slow"]
fn nodes_of_slurm_that_share_a_cache_compile_an_unchanged_source_once() {
    let mut project = Project::llama(&[]);
    let Some(_cluster) = cluster(&project) else { return };
    let makefile = "main: main.c ggml.h\n\t$(CC) -c same.c -o same.o\n\t$(CC) main.c same.o -o main\n";
    project.write(&[("Makefile", makefile), ("same.c", "int same;\n")]);
    (0..6).for_each(|_| project.turn(""));
    // It takes so long over that source that every node asks for it meanwhile.
    let compiler = "#!/bin/sh\ncase \" $* \" in *' -E '*) ;; *same.c*) hostname >>\"$COMPILED\"; sleep 5 ;; esac\nexec cc \"$@\"\n";
    project.write(&[("../bin/slow-cc", compiler)]);
    Outcome::from(project.program("chmod").arg("+x").arg(project.path("bin/slow-cc"))).expect(0);
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());

    let mut sweep = project.command("sweep --synth tiny --runs 1 --slurm 3");
    sweep.env("PATH", path).env("CC", "slow-cc").env("COMPILED", project.path("compiled"));
    Outcome::from(&mut sweep).expect(0).says("6 rows: 6 ok");
    assert_eq!(hosts(&project), BTreeSet::from(["node1", "node2", "node3"].map(String::from)));
    let compiled = fs::read_to_string(project.path("compiled")).unwrap();
    assert_eq!(compiled.lines().count(), 1, "{compiled}");
}
