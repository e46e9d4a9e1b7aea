//! What is measured there is the far program's.

use std::fs;

use super::garage::*;
use crate::devices::{real_releases, word};
use crate::project::*;
use crate::server::{FEW, servers};

const PEAK: &str = "max memory rss (KB)";
/// Sleeps for 0.4 s, and then computes for 0.2 s.
const BUSY: &str = "MEMORY_MB 60 ; ALSO usleep(400000); long clock(void); while (clock() < 200000) {}";
const GRANDCHILD: &str = "ALSO if (!fork()) { setsid(); if (fork()) return 0; } pause()";

fn measures_a_sweep(kind: &str) -> Option<(Garage, Outcome)> {
    let garage = Garage::boot(kind)?;
    let project = Project::llama(&["MEMORY_MB 20", BUSY, CRASH]);
    let swept = garage.run(&project, "sweep --synth tiny --runs 1").expect(0);
    let rows = project.rows();
    assert_eq!(project.column("status"), ["ok", "ok", "run-failed"], "{}", project.logs());
    let [small, large, wall, cpu] =
        [(0, PEAK), (1, PEAK), (1, "wall_s"), (1, "cpu_s")].map(|(row, name)| rows[row][name].parse::<f64>().unwrap());
    assert!((20_480.0..25_000.0).contains(&small) && (61_440.0..66_000.0).contains(&large), "{rows:?}");
    assert!(wall > 0.4 && (0.18..0.3).contains(&cpu), "{rows:?}");
    assert!(
        files(&project.out().join("journal"))
            .values()
            .any(|text| String::from_utf8_lossy(text).contains(r#""host":"garage""#))
    );

    let project = Project::llama(&[GRANDCHILD]);
    garage.run(&project, "sweep --synth tiny --runs 1 --timeout 1");
    assert_eq!(project.column("status"), ["timeout"], "{}", project.logs());
    wait_until(|| garage.processes().is_empty());
    Some((garage, swept))
}

#[test]
#[ignore = "slow"]
fn a_sweep_and_bisects_of_speed_and_memory_go_through_ssh() {
    let Some((garage, swept)) = measures_a_sweep("debian") else { return };
    assert!(!swept.stderr.contains("only to"), "{}", swept.stderr);
    let (slow, both) = ("MEMORY_MB 10 ; TOKEN_MS 15.0", "MEMORY_MB 30 ; TOKEN_MS 15.0");
    let project = Project::llama(&["MEMORY_MB 10", "MEMORY_MB 10", slow, both, both]);
    assert_eq!(garage.culprit(&project, "--synth tiny --metric token_ms"), 2);
    assert_eq!(garage.culprit(&project, "--synth tiny --metric memory"), 3);
    garage.run(&project, "explain @2 @3 --synth tiny --metric memory").says("no profiler is run with --on");
}

#[test]
#[ignore = "slow"]
fn busybox_alone_gives_true_memory_and_says_that_its_times_are_coarse() {
    let Some((garage, swept)) = measures_a_sweep("busybox") else { return };
    swept.says("tells wall_s and cpu_s only to 10 ms");
    let project = Project::shell(&[1.0]);
    garage.run(&project, "sweep --runs 1 --run-cmd 'false | cat'");
    assert_eq!(project.column("status"), ["run-failed"]);
}

#[test]
#[ignore = "slow"]
fn adb_measures_with_toybox_and_reaches_a_server() {
    let Some((garage, _)) = measures_a_sweep("android") else { return };
    let project = servers(&["TTFT_MS 100"]);
    garage.run(&project, &format!("sweep {FEW} --runs 1 --pin 0")).expect(0);
    assert!(figures(&project, "ttft_ms")[0] >= 100.0 && figures(&project, PEAK)[0] > 500.0);
    assert!(garage.path("data/local/tmp/llamatrack/kept").is_dir());

    std::os::unix::fs::symlink("/usr/bin/echo", garage.path("tools/getprop")).unwrap();
    let mut sweep = garage.command(&project, &format!("sweep {FEW} --runs 1"));
    for name in ["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK"] {
        sweep.env_remove(name);
    }
    Outcome::from(&mut sweep).says("install the Android NDK");
}

#[test]
#[ignore = "slow"]
fn a_server_there_is_reached_through_a_forwarded_port() {
    let Some(garage) = Garage::boot("debian") else { return };
    let project = servers(&["TTFT_MS 100", CRASH]);
    garage.run(&project, &format!("sweep {FEW} --runs 1")).expect(0).says("include the link to garage");
    assert_eq!(project.column("status"), ["ok", "run-failed"], "{}", project.logs());
    let row = &project.rows()[0];
    assert!(row["ttft_ms"].parse::<f64>().unwrap() >= 100.0 && row["error_rate"] == "0" && !row[PEAK].is_empty());
    wait_until(|| garage.processes().is_empty());
}

#[test]
#[ignore = "slow"]
fn a_real_build_has_the_same_figures_there_as_here() {
    let (Some(releases), Some(garage)) = (real_releases(), Garage::boot("debian")) else { return };
    // How much of a library is resident depends on how its file was written, so the context must outweigh that.
    let line =
        format!("sweep --binaries {} --from b7423 --to b7423 --threads 1 --runs 3 -- -n 64 -c 16384", word(&releases));
    let (here, there) = (Project::empty(), Project::empty());
    here.run(&line).expect(0);
    garage.run(&there, &line).expect(0);
    let ratio = |name| figures(&there, name)[0] / figures(&here, name)[0];
    assert!((0.95..1.05).contains(&ratio(PEAK)), "{}", ratio(PEAK));
    assert!((0.7..1.4).contains(&ratio("cpu_s")), "{}", ratio("cpu_s"));

    // Its text and its logits are files that cross the link, and its programs are there already.
    let line = line.replace("--runs 3 -- -n 64 -c 16384", "--runs 1 --workload kl-divergence --synth tiny");
    let there = Project::empty();
    garage.run(&there, &line).expect(0);
    assert!(figures(&there, "kl_divergence")[0].abs() < 1e-3);
    assert_eq!(garage.kept().iter().filter(|file| file.ends_with("llama-perplexity")).count(), 1);
}

#[test]
#[ignore = "slow"]
fn a_run_waits_until_the_processor_has_cooled() {
    let Some(garage) = Garage::boot("debian") else { return };
    for (number, kind) in ["cpu-thermal", "battery"].iter().enumerate() {
        let zone = garage.path(&format!("sys/class/thermal/thermal_zone{number}"));
        fs::create_dir(&zone).unwrap();
        fs::write(zone.join("type"), format!("{kind}\n")).unwrap();
        fs::write(zone.join("temp"), "80000\n").unwrap();
    }
    let project = Project::shell(&[1.0]);
    let sensor = "sys/class/thermal/thermal_zone0/temp";
    let log = project.path("log");
    let mut sweep =
        garage.command(&project, &format!("sweep --runs 1 --run-cmd 'cat /{sensor}' --regex 'heat=(\\d+)'"));
    let mut sweep = sweep.stderr(fs::File::create(&log).unwrap()).stdout(std::process::Stdio::null()).spawn().unwrap();
    wait_until(|| fs::read_to_string(&log).unwrap().contains("wait for it to cool"));
    fs::write(garage.path("cooler"), "45000\n").unwrap();
    fs::rename(garage.path("cooler"), garage.path(sensor)).unwrap();
    assert!(sweep.wait().unwrap().success());
    assert_eq!(figures(&project, "heat"), [45_000.0]);
}
