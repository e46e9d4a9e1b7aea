//! Where a run took place, and what today's programs need besides.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::project::*;

const TIMING: &str = "echo 'eval time = 2000.00 ms / 100 runs (20.00 ms per token)'";

/// Makes a shell script the program of the release `all/NAME`. It prints its arguments first.
pub fn stand_in(project: &Project, program: &str, help: &str, body: &str) {
    let path = format!("all/{program}");
    let script = format!("#!/bin/sh\n[ \"$1\" = --help ] && echo '{help}' && exit\necho \"given: $*.\" >&2\n{body}\n");
    project.write(&[(&path, &script)]);
    fs::set_permissions(project.repo().join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

/// The folder that `scripts/install-releases.sh` makes.
pub fn real_releases() -> Option<PathBuf> {
    let folder = std::env::var_os("LLAMATRACK_TEST_RELEASES").map(PathBuf::from);
    if folder.is_none() {
        skip("LLAMATRACK_TEST_RELEASES is not set");
    }
    folder
}

pub fn word(path: &std::path::Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

#[test]
#[ignore = "slow"]
fn a_real_vulkan_device_is_proved_in_each_workload_and_missed_when_it_is_gone() {
    let Some(folder) = real_releases() else { return };
    let manifests = fs::read_dir(folder.join(".vulkan/share/vulkan/icd.d")).unwrap();
    let driver = manifests.map(|entry| entry.unwrap().path()).next().unwrap();
    // Shaders for flash attention and for matrix cores take minutes to compile in software.
    let workloads = [
        "main -- -n 4 -p a -fa off",
        "llama-bench -- -p 4 -n 2 -fa off",
        "server --requests 1 --max-tokens 2 --prompt-words 1 -- -fa off",
    ];
    let sweep = |driver: &std::path::Path, backend: &str, workload: &str| {
        let project = Project::empty();
        let mut command = project.command(&format!(
            "sweep --binaries {} --from b9222 --synth tiny --threads 1 --runs 1 {backend} --workload {workload}",
            word(&folder)
        ));
        command.env("VK_DRIVER_FILES", driver).env("GGML_VK_VISIBLE_DEVICES", "0");
        command.env("GGML_VK_DISABLE_COOPMAT", "1").env("GGML_VK_DISABLE_COOPMAT2", "1");
        let said = Outcome::from(&mut command).stderr;
        let journal: String =
            files(&project.out().join("journal")).values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
        (project.column("status").concat(), said + &journal + &project.logs())
    };
    for workload in workloads {
        let (status, seen) = sweep(&driver, "--backend vulkan", workload);
        assert!(status == "ok" && seen.contains("runs on vulkan: llvmpipe"), "{seen}");
        assert!(seen.contains("Vulkan drivers lvp 1."), "{seen}");
        let (status, seen) = sweep(&folder.join("none.json"), "--backend vulkan", workload);
        assert!(status == "run-failed" && seen.contains("it ran on the CPU"), "{seen}");
    }
    let (status, seen) = sweep(&driver, "--backend vulkan", &format!("{} -dev none", workloads[1]));
    assert!(status == "run-failed" && seen.contains("it ran on the CPU"), "{seen}");
    let (status, seen) = sweep(&driver, "--backend cpu", workloads[0]);
    assert!(status == "ok" && seen.contains(r#""device":{"backend":"cpu"}"#), "{seen}");
}

#[test]
fn no_layers_on_a_gpu_build_is_a_fair_request() {
    let project = Project::empty();
    let log = "echo 'found 1 CUDA devices:'; echo 'llm_load_tensors: offloaded 0/33 layers to GPU'";
    stand_in(&project, "b100/main", "-ngl", &format!("{log}; {TIMING}"));
    project.run("sweep --binaries all --synth tiny --runs 1 --backend cuda").says("it ran on the CPU");
    project.run("sweep --binaries all --synth tiny --runs 1 --backend cuda -- -ngl 0").expect(0);
}

#[test]
fn two_sides_on_different_back_ends_are_warned_of() {
    let project = Project::empty();
    for (release, device) in [("b1", "CPU"), ("b2", "Metal_Mapped")] {
        let log = format!("echo 'load_tensors: {device} model buffer size = 9.00 MiB'; {TIMING}");
        stand_in(&project, &format!("{release}/main"), "", &log);
    }
    project.run("compare all/b1 all/b2 --synth tiny").says("do not run on the same back end").says("on metal");
}

#[test]
fn the_users_config_file_is_hidden_and_their_variables_are_not_overridden() {
    let project = Project::empty();
    let body = format!("cat \"$XDG_CONFIG_HOME/llama.cpp/config.ini\"; {TIMING}");
    stand_in(&project, "b1/main", "-t", &body);
    stand_in(&project, "b2/main", "-t (env: LLAMA_ARG_THREADS)", &body);
    project.write(&[("config/llama.cpp/config.ini", "ctx-size = 77")]);
    let mut sweep = project.command("sweep --binaries all --synth tiny --runs 1 --env LLAMA_ARG_THREADS=7");
    sweep.env("XDG_CONFIG_HOME", project.repo().join("config")).env("LLAMA_ARG_BATCH", "3");
    Outcome::from(&mut sweep).expect(0).says("config.ini is hidden").says("LLAMA_ARG_BATCH is set here");
    let logs = project.logs();
    let given: Vec<&str> = logs.lines().filter(|line| line.starts_with("given:")).collect();
    assert_eq!(given.iter().filter(|line| line.contains(" -t 7 ")).count(), 1, "{logs}");
    assert_eq!(given.iter().filter(|line| !line.contains(" -t ")).count(), 1, "{logs}");
    assert!(!logs.contains("ctx-size = 77"));
    project
        .run("sweep --binaries all --synth tiny --runs 1 --env LLAMA_ARG_THREADS=7 -- -t 3")
        .says("-t 3 overrides LLAMA_ARG_THREADS=7");
}

#[test]
fn every_file_of_a_split_model_counts() {
    let Some(folder) = real_releases() else { return };
    let project = Project::empty();
    project.run("model synth --synth tiny --output m.gguf").expect(0);
    let mut split = project.program(folder.join("b7423/bin/llama-gguf-split"));
    Outcome::from(split.args(["--split-max-tensors", "15", "m.gguf", "m"])).expect(0);
    stand_in(&project, "b1/main", "", TIMING);
    let plan = |file: &str| project.run(&format!("sweep --binaries all --dry-run --json --model {file}"));
    let (first, second) = ("m-00001-of-00002.gguf", project.repo().join("m-00002-of-00002.gguf"));
    let before = plan(first).expect(0).json()["rows"][0]["model"].clone();
    let mut bytes = fs::read(&second).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&second, bytes).unwrap();
    assert_ne!(plan(first).expect(0).json()["rows"][0]["model"], before);
    project.run(&format!("model convert {first} --output whole.gguf")).expect(1).says("split model");
    plan("m-00002-of-00002.gguf").expect(1).says("ends in -00001-of-00002.gguf");
    fs::remove_file(second).unwrap();
    plan(first).expect(1).says("m-00002-of-00002.gguf is missing");
}
