use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::project::*;

#[test]
#[ignore = "slow"]
fn a_folder_of_releases_is_swept_and_bisected_with_no_compiler_and_no_clone() {
    let project = Project::empty();
    fs::remove_dir_all(project.repo().join(".git")).unwrap();
    let releases = [
        ("llama-b900-bin", "main", 10),
        ("b1000", "build/bin/llama-cli", 10),
        ("llama-b1100-bin", "inner/llama-cli", 15),
        ("b12000", "bin/llama-completion", 15),
    ];
    for (name, program, cost) in releases {
        let path = format!("all/{name}/{program}");
        project.write(&[(&path, &format!("#!/bin/sh\necho 'eval time = 1 ms / 255 runs ({cost} ms per token)'\n"))]);
        fs::set_permissions(project.repo().join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.write(&[("all/llama-b950.tar.xz", ""), ("all/b960/README.md", "")]);
    let run = |line: &str| Outcome::from(project.command(&format!("{line} --synth tiny")).env("PATH", "/nowhere"));
    run("sweep --binaries all").expect(0).says("unpack it first").says("left out b960: it holds no executable");
    assert_eq!(project.column("commit"), releases.map(|(name, ..)| name));
    let found = run("bisect --binaries all --good b900 --bad 12000 --json").expect(0).json();
    assert_eq!(found["culprits"][0]["commits"][0], "llama-b1100-bin");
    assert_eq!(found["culprits"][0]["range"]["builds"], 100);
    run("compare all/b1000 all/b12000/bin/llama-completion").expect(0).says("33% slower");
    run("compare all all/b1000").expect(1).says("holds no executable");
    run("sweep --binaries all --from b5").expect(1).says("from 900 to 12000");
}

#[test]
fn a_run_command_starts_beside_a_releases_programs_and_finds_its_libraries() {
    let project = Project::empty();
    let compile = |line: &str| Outcome::from(project.program("cc").args(line.split(' '))).expect(0);
    project.write(&[
        ("cost.c", "int cost(void) { return COST; }"),
        ("bench.c", "#include <stdio.h>\nint cost(void);\nint main(void) { printf(\"cost %d\\n\", cost()); }"),
    ]);
    for (build, programs, libraries, cost) in
        [(1, "build/bin", "build/bin", 10), (2, "bin", "lib", 10), (3, ".", ".", 15)]
    {
        let [programs, libraries] = [programs, libraries].map(|folder| format!("all/b{build}00/{folder}"));
        project.write(&[(&format!("{programs}/README"), ""), (&format!("{libraries}/README"), "")]);
        compile(&format!("-shared -fPIC -DCOST={cost} cost.c -o {libraries}/libllama.so"));
        compile(&format!("bench.c -L{libraries} -lllama -o {programs}/llama-bench"));
    }
    let own = r"--run-cmd ./llama-bench --regex 'cost=cost (\d+)'";
    let found = project.run(&format!("bisect --binaries all --good b100 --bad b300 {own} --json")).expect(0).json();
    assert_eq!(found["culprits"][0]["range"]["good"], "b200");
    project.run(&format!("compare all/b100 all/b300 {own}")).expect(0).says("cost moves by +50.0%");
    project.run("sweep --binaries all --build-cmd make").expect(2).says("--build-cmd works on commits");
}

/// Ninja's generator of several configurations works as Visual Studio's does.
#[test]
fn a_generator_of_several_configurations_gives_a_release_build() {
    if which::which("cmake").is_err() || which::which("ninja").is_err() {
        return skip("CMake or Ninja is not installed");
    }
    let mut project = Project::llama(&[]);
    project.write(&[
        ("CMakeLists.txt", include_str!("../../fixtures/fake-llama/CMakeLists.txt")),
        ("tools/completion/README", ""),
    ]);
    project.commit("insist on a release", &[("ggml.h", "#ifndef NDEBUG\n#error a debug build\n#endif\n")]);
    let mut sweep = project.command("sweep --synth tiny --runs 1 --build-system cmake");
    Outcome::from(sweep.env("CMAKE_GENERATOR", "Ninja Multi-Config")).expect(0);
    assert_eq!(project.column("status"), ["ok"]);
    assert!(project.logs().contains("build/bin/Release/llama-completion"), "{}", project.logs());
}

/// `scripts/install-releases.sh` makes the folder.
#[test]
#[ignore = "slow"]
fn real_releases_are_measured_with_both_workloads() {
    let Some(folder) = std::env::var_os("LLAMATRACK_TEST_RELEASES") else {
        return skip("LLAMATRACK_TEST_RELEASES is not set");
    };
    let project = Project::empty();
    let sweep = |line: &str| project.run(&format!("sweep --threads 1 --runs 1 {line}")).expect(0);
    let binaries = format!("--binaries {}", shlex::try_quote(folder.to_str().unwrap()).unwrap());
    sweep(&format!("{binaries} -- -n 30 -fa"));
    sweep(&format!("{binaries} --workload llama-bench -- -p 32 -n 16 -d 0,32"));
    let rows = project.rows();
    assert_eq!(project.column("commit"), ["b5649", "b5649", "b7423", "b7423", "b9222", "b9222"]);
    for row in &rows {
        assert_eq!((row["status"].as_str(), row["note"].as_str()), ("ok", ""), "{}", project.logs());
        let own = if row["workload"] == "main" { "sample time" } else { "tg16_d32_tokens_per_s" };
        for column in ["eval token time", "prompt_token_ms", own] {
            assert!(row[column].parse::<f64>().unwrap() > 0.0, "{column} in {row:?}");
        }
    }
    assert_eq!(
        project.logs().matches("to be:abcdefghijklmnopqrstuvwxyzabcd").count(),
        3,
        "each reads the synthetic model rightly"
    );
}
